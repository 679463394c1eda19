"""A process that writes to a store repeatedly, and prints the number of each file once it is committed.

Usage: writer.py STORE FIRST LAST [MAX_FILE_BYTES]
"""

import resource
import sys

import numpy as np

from mirkdd.errors import MirkddError
from mirkdd.store import open_store
from mirkdd.store.edits import update_sounds
from mirkdd.store.files import SourceFile, add_files
from mirkdd.store.training import add_examples

path, first, last, *limit = sys.argv[1:]
if limit:
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(*limit), int(*limit)))
try:
    store = open_store(path, create=True, empty=True)
    for number in range(int(first), int(last)):
        timbre = np.random.default_rng(number).normal(size=(2, 2000))
        sounds = [{"instrument": "oboe", "midi": number, "timbre": row} for row in timbre]
        add_files(store, [SourceFile(f"/{number}.wav", str(number), 1, 1, sounds)])
        print(number, flush=True)
        if number % 3 == 1:
            add_examples(store, [1], [60], timbre[:1])
            update_sounds(store, [{"id": 1, "instrument": f"horn_{number}"}])
except (MirkddError, OSError) as error:
    sys.exit(f"failed: {error}")
