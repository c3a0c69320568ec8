"""Parity tests read reference files that may not be redistributed, from beside the checkout.

Without that folder they skip. With it, a skip would hide a lost comparison, so it is a failure.
"""

import pytest


def reference_folder(config):
    return config.rootpath.parent / "shared"


@pytest.fixture(scope="session")
def shared(pytestconfig):
    if not (folder := reference_folder(pytestconfig)).is_dir():
        pytest.skip("the reference files are not beside the checkout")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_parity = "shared" in getattr(item, "fixturenames", ())
    if report.skipped and is_parity and reference_folder(item.config).is_dir():
        report.outcome = "failed"
        report.longrepr = (
            f"A parity test was skipped, though its files are there: {report.longrepr}"
        )
    return report
