"""The discovery loop with a random forest instead of KLR. Run it as `python examples/custom_loop.py STORE`."""

import sys

from sklearn.ensemble import RandomForestClassifier

import mirkdd

loop = mirkdd.Discovery(sys.argv[1])
forest = RandomForestClassifier(30, max_samples=0.5, n_jobs=-1, random_state=0).fit(*loop.training_set())
loop.insert(loop.separate(loop.mix(5, held_out=True), forest))  # the test set
print(f"before: {loop.score(forest):.3f}")
for round_number in (1, 2):
    added_count = loop.insert(loop.separate(loop.mix(5), forest))
    forest.fit(*loop.training_set())
    print(f"round {round_number}: {loop.score(forest):.3f} with {added_count} more residual objects")
