"""The list of sites, from the configuration and from a spreadsheet."""

import pytest

from swaywatch.errors import InputError
from swaywatch_dashboard import config
from swaywatch_dashboard.config import SiteConfig

CLEAN = """site,name,latitude,longitude,use,occupants
tower-a,"École 1, Süd",41.9,-12.5,school,1400
007,,,,,
"""
SITES = {
    "tower-a": SiteConfig("École 1, Süd", None, (), 41.9, -12.5, "school", 1400),
    "007": SiteConfig(),
}
SAVED = """Our buildings;;;;;;\r
\r
Owner; Site ;Name;Lat (°);LON;Use;Occupants;\r
City;tower-a;École 1, Süd;41,9;12,5° W;school;1.400;\r
;;;;;;;\r
;007;;n/a;-;;;\r
;Total;;;;;1.400;\r
"""


def load(folder, table, settings=""):
    (folder / "sites.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    (folder / "dashboard.yaml").write_text(f"sites_file: sites.csv\n{settings}")
    return config.load(folder / "dashboard.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("table", [CLEAN, SAVED, SAVED.replace(";", "\t")])
def test_spreadsheet_gives_the_same_sites_however_it_was_saved(tmp_path, table, encoding):
    assert load(tmp_path, table.encode(encoding)).sites == SITES


def test_configuration_adds_to_the_file(tmp_path):
    sites = load(tmp_path, CLEAN, "sites: {tower-a: {occupants: 0}, b: {name: B}}").sites
    assert (sites["tower-a"].occupants, sites["tower-a"].use, sites["b"].name) == (0, "school", "B")


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ("", "headed `site`"),
        ("site,lattitude,longitude\na,1,2", "Did you mean `latitude`"),
        ("site,name,name\na,b,c", "two columns"),
        ("site,name\na,A\n\na,B", "line 4: `a` is listed twice"),
        ("site,name\nTower A,A", "line 2: 'Tower A'"),
        ("site,latitude,longitude\na,41,9,12,5", "more cells"),
        ("site,latitude,longitude\na,141.9,12", "line 2: latitude"),
        ("site,latitude,longitude\na,41.9 E,12 N", "line 2: latitude"),
        ("site,latitude,longitude\na,41.9,", "both"),
        ("site,occupants\na,1.5", "occupants"),
        ('site,name\na,"A\nb,B\nc,C\n', "quote"),
        pytest.param("site\n" + "a" * (8 << 20), "larger than", id="huge"),
    ],
)
def test_bad_spreadsheet_is_refused_with_its_cause(tmp_path, table, named):
    with pytest.raises(InputError, match=named):
        load(tmp_path, table)


@pytest.mark.parametrize("tiles", ["https://tiles.test/a.png", "https://a;b/{z}/{x}/{y}", "/{z}"])
def test_tile_address_needs_a_host_and_its_places(tmp_path, tiles):
    with pytest.raises(InputError, match="tiles"):
        load(tmp_path, CLEAN, f"map: {{tiles: '{tiles}'}}")
