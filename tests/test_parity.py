import pytest

TESTS = """
import pytest

def test_reads(shared): ...
def test_skips(shared): pytest.skip("lost")
def test_other(): pytest.skip("needs a GPU")
"""


@pytest.mark.parametrize(
    ("present", "outcomes"),
    [(True, {"passed": 1, "failed": 1, "skipped": 1}), (False, {"skipped": 3})],
)
def test_a_skipped_parity_test_fails_where_the_files_are(pytester, present, outcomes):
    (checkout := pytester.mkdir("checkout") / "test_some.py").write_text(TESTS)
    if present:
        pytester.mkdir("shared")
    ran = pytester.runpytest("-p", "parity", f"--rootdir={checkout.parent}", checkout)
    ran.assert_outcomes(**outcomes)
