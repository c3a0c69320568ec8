"""Says what a model or a dataset gets wrong, before a run does.

    python -m benchmark.check model=mine [dataset=mine]

It takes the options of benchmark.run, and tries the model at the dataset's image size. A fault
gives wrong numbers or stops a run, and makes the exit status 1. A note does not.
"""

import sys
from collections.abc import Sequence

from benchmark.arguments import wants_help, with_config_dir_option
from benchmark.cli import exit_status


def check(overrides: Sequence[str]) -> int:
    from benchmark.configuration import compose_config
    from benchmark.datasets.building import build_dataset
    from benchmark.datasets.conformance import check_dataset
    from ocl_orthorf.building import build_model
    from ocl_orthorf.conformance import check_model
    from ocl_orthorf.registry import import_class

    config = compose_config(overrides)
    dataset_findings = check_dataset(lambda: build_dataset(config["dataset"]))
    reports = {"dataset": dataset_findings}
    if not dataset_findings:
        dataset = build_dataset(config["dataset"])
        model_class = import_class(config["model"].get("_target_"))
        problem = dataset.image_shape, dataset.num_objects
        reports["model"] = check_model(
            lambda: build_model(config, *problem, model_class, trains_on_levelled=True)
        )
    for kind, findings in reports.items():
        faulty = any(finding.is_fault for finding in findings)
        print(f"The {kind} {config[kind]['name']}", "has faults." if faulty else "conforms.")
        for finding in findings:
            print("  Fault:" if finding.is_fault else "  Note:", finding.message)
    return int(any(finding.is_fault for findings in reports.values() for finding in findings))


def main(arguments: Sequence[str]) -> int:
    if wants_help(arguments):
        print(__doc__)
        return 0
    return exit_status(lambda: check(with_config_dir_option(arguments)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
