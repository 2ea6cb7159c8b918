"""Solid clay bricks in lime mortar: stress-strain laws that crack and crush. Units: N and mm.

The values aim at Table C8.5.I of the commentary to the Italian building code (NTC 2018), read in a
transcription: E 1200-1800 MPa, compression 2.6-4.3 MPa, shear 0.05-0.13 MPa and 18 kN/m³. The brick
is weak in tension, so that a loaded pier cracks diagonally. The homogenised masonry is stronger
than the joints, so that the instrumented pier fails first.
"""

import numpy as np
from msgspec import Struct

from swaywatch_sim.masonry.mesh import COURSE_MM, JOINT_MM, MaterialZone

WEIGHT_N_MM3 = 18e-6
POISSON = 0.15
SCATTER = 0.2

# The share of inelastic strain that stays after unloading: a crack never closes fully.
PERMANENT_IN_TENSION = 0.3
PERMANENT_IN_COMPRESSION = 0.7
RESIDUAL_IN_TENSION = 0.02
RESIDUAL_IN_COMPRESSION = 0.3


class Material(Struct, frozen=True):
    """`band_mm` is the element size for which the softening laws are written."""

    modulus_mpa: float
    tensile_mpa: float
    compressive_mpa: float
    cracking_energy_n_mm: float
    crushing_energy_n_mm: float
    band_mm: float

    def tension(self) -> np.ndarray:
        """Rows of strain, stress and damage: linear, then exponential softening."""
        decay = np.r_[0, 0.3, 0.7, 1.2, 2, 3, -np.log(RESIDUAL_IN_TENSION)]
        stress = self.tensile_mpa * np.exp(-decay)
        opening_mm = decay * self.cracking_energy_n_mm / self.tensile_mpa
        strain = self.tensile_mpa / self.modulus_mpa + opening_mm / self.band_mm
        return self._law(strain, stress, PERMANENT_IN_TENSION)

    def compression(self) -> np.ndarray:
        """Linear to half the strength, a peak at twice the elastic strain, linear softening."""
        elastic = self.compressive_mpa / self.modulus_mpa
        softening = 2 * self.crushing_energy_n_mm / (self.compressive_mpa * self.band_mm)
        strain = elastic * np.r_[0.5, 0.9, 1.4, 2, 2] + np.r_[0, 0, 0, 0, softening]
        stress = self.compressive_mpa * np.r_[0.5, 0.77, 0.94, 1, RESIDUAL_IN_COMPRESSION]
        return self._law(strain, stress, PERMANENT_IN_COMPRESSION)

    def _law(self, strain: np.ndarray, stress: np.ndarray, permanent: float) -> np.ndarray:
        strain, stress = np.r_[strain, 100 * strain[-1]], np.r_[stress, stress[-1]]
        plastic = permanent * (strain - stress / self.modulus_mpa)
        damage = np.maximum(1 - stress / (self.modulus_mpa * (strain - plastic)), 0)
        return np.pad([strain, stress, damage], ((0, 0), (1, 0)))


BRICK = Material(5000.0, 0.6, 15.0, 0.025, 15.0, COURSE_MM - JOINT_MM)
# A joint is confined by its bricks, which plane stress cannot show: it gets the wall's strength.
MORTAR = Material(320.0, 0.12, 3.5, 0.012, 5.0, JOINT_MM)
MASONRY_TENSILE_OVER_MORTAR = 2.0
MASONRY_COMPRESSIVE_OVER_MORTAR = 1.3
MASONRY_CRACKING_ENERGY_N_MM = 0.1
MASONRY_CRUSHING_ENERGY_N_MM = 15.0
MASONRY_BAND_MM = 250.0


def draw(rng: np.random.Generator) -> dict[MaterialZone, Material]:
    """One wall's materials: each stiffness, strength and energy is within 20% of its nominal."""

    def vary(nominal: Material) -> Material:
        factors = rng.uniform(1 - SCATTER, 1 + SCATTER, 5).tolist()
        return Material(
            nominal.modulus_mpa * factors[0],
            nominal.tensile_mpa * factors[1],
            nominal.compressive_mpa * factors[2],
            nominal.cracking_energy_n_mm * factors[3],
            nominal.crushing_energy_n_mm * factors[4],
            nominal.band_mm,
        )

    brick, mortar = vary(BRICK), vary(MORTAR)
    compliance = (COURSE_MM - JOINT_MM) / brick.modulus_mpa + JOINT_MM / mortar.modulus_mpa
    masonry = Material(
        COURSE_MM / compliance,
        MASONRY_TENSILE_OVER_MORTAR * mortar.tensile_mpa,
        MASONRY_COMPRESSIVE_OVER_MORTAR * mortar.compressive_mpa,
        MASONRY_CRACKING_ENERGY_N_MM,
        MASONRY_CRUSHING_ENERGY_N_MM,
        MASONRY_BAND_MM,
    )
    return {MaterialZone.BRICK: brick, MaterialZone.MORTAR: mortar, MaterialZone.MASONRY: masonry}
