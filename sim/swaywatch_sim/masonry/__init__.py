"""Plane-stress models of a masonry panel and a facade, with strain-sensing bricks.

The facade's size and inertia, the Gothic bond, the panel's imposed displacement and the four
classes follow Eva et al., Procedia Structural Integrity 78 (2026) 387-394. The `materials`, the
loads in `cases` and the rule that labels the `damage` are ours.

Crack patterns hold when the load step is halved. Single bricks' strains in a facade that has split
do not, since they depend on which line of joints opens first.
"""
