"""`python -m tests.stored [NAME]...` archives the scenarios that the current revision lacks.

Run it once for each new revision of the store. It never replaces an archive: those of a released
revision must stay as that release wrote them.
"""

import sys

from tests.stored.archive import STORED_DIRECTORY
from tests.stored.generation import detect_revision, generate_archive
from tests.stored.scenarios import SCENARIOS
from tests.support.warm import warm


def main(names):
    if unknown_names := sorted(set(names) - SCENARIOS.keys()):
        sys.exit(f"unknown scenarios {unknown_names}; choose from {sorted(SCENARIOS)}")
    warm()
    output_directory = STORED_DIRECTORY / detect_revision()
    for name in names or SCENARIOS:
        if not (archive := output_directory / f"{name}.tar.xz").exists():
            generate_archive(SCENARIOS[name], archive)
            print(archive, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
