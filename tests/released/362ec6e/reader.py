"""A reader's own experiment. Run at commit 362ec6e, it wrote the rows that are beside it."""

import sys

import spikecore as sc
from spikecore.reproduce.draws import Draw
from spikecore.reproduce.experiment import experiment
from spikecore.reproduce.study import Study

estimators = {"hosvd": sc.hosvd, "clipped": lambda X: sc.hosvd(X.clip(-2, 2))}


@experiment(
    cells={"law": ["Gaussian", "Gumbel"], "d": 100},
    variants={"weight": [10.0, 20.0], "estimator": estimators},
    measures=["overlap"],
    replicates=3,
)
def my_boxes(cell, variants, seed):
    draw = Draw(cell, seed)
    for variant in variants:
        yield (draw.overlap(variant.method(draw.at(variant.weight)).factors),)


study = Study(out=sys.argv[1], replicates=3)
study.rows("my_boxes", d=9)
study.rows("figure4", d=12, nu=3, law="StudentT")
