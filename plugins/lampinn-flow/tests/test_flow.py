import pytest

import lampinn as lp


@pytest.mark.parametrize("name", ["kovasznay", "cavity"])
def test_the_reference_and_the_kernel_agree_with_the_equations(name):
    lp.check_family(name)
