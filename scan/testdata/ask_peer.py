"""Print the peer's verdicts on each bundle in a folder, for peer_test.go.

A line holds the bundle's name, whether intake refuses it, and the places of the policy's findings.
"""

import pathlib
import re
import sys
import warnings

from cacheon.engine_tree import inspect_contribution
from cacheon.sandbox import scan_tree
from cacheon.target_catalog import default_target_catalog

warnings.simplefilter("ignore")
catalog = default_target_catalog()
for root in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    found = scan_tree(root, declared_cuda_sources=set(), declared_dep_patches=set()).violations
    places = {m[1] for m in (re.match(r"([^:]+:\d+): ", text) for text in found) if m}
    refused = bool(found)
    try:
        inspect_contribution(root, catalog=catalog)
    except Exception:
        refused = True
    print(root.name, str(refused).lower(), ", ".join(sorted(places)))
