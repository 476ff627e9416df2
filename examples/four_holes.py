"""Laplace's equation on a square plate with four cold holes."""

import lampinn as lp

x, y = lp.coordinates("x y")
u = lp.fields("u", x, y)

plate = lp.Polygon([x, y], [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)], names="edge")
centres = {"sw": (-0.3, -0.3), "se": (0.3, -0.3), "ne": (0.3, 0.3), "nw": (-0.3, 0.3)}
for name, (a, b) in centres.items():
    plate -= lp.Ball({x: a, y: b}, 0.1, name=name)

family = lp.Family(
    "four-holes",
    domain=plate,
    equations=[u.diff(x, 2) + u.diff(y, 2)],
    conditions={"edge": u - 1, **dict.fromkeys(centres, u)},
)

if __name__ == "__main__":
    solution = lp.train(family).solve()
    solution.plot().savefig("four_holes.png")
