"""Which installed Python packages does a change to the given one reach?"""

import re
import sys
from importlib.metadata import distributions
from pathlib import Path

import deductdb


def normal_name(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def dependencies():
    """Those of extras are left out. Those for another platform or Python are not."""
    for package in distributions():
        for requirement in package.requires or ():
            if "extra" not in requirement.partition(";")[2]:
                yield normal_name(package.name), normal_name(requirement)


def main(changed):
    with deductdb.connect() as db:
        db.register("depends", dependencies(), ["package", "dependency"])
        db.load(Path(__file__).with_name("impact.dl"))
        nearest_first = "affects($Changed, Package, Steps) order by Steps"
        for package, steps in db.query(nearest_first, Changed=normal_name(changed)):
            print(steps, package)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} PACKAGE")
    main(sys.argv[1])
