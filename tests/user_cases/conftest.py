import pytest

from lampinn.solvers.scoring import score


@pytest.fixture
def assert_right():
    """Checks a solution against its family's exact answer, at the default tolerance."""

    def check(solution, family, tol=1e-4):
        assert solution.status == "converged"
        assert score(solution, family)[1] < tol

    return check
