import torch

from wildseg.methods.config import EopsnConfig, MethodConfig
from wildseg.methods.eopsn.clustering import cosine_kmeans, find_classes
from wildseg.methods.eopsn.supervision import ExemplarMining
from wildseg.methods.rois import Rois, Role, VoidMap
from wildseg.methods.supervision import SampleView
from wildseg.support.processes import Team

CPU = torch.device("cpu")
AXES = torch.eye(4)


def test_kmeans_groups_by_direction_and_not_by_length():
    features = torch.tensor([[1.0, 0], [50, 1], [0, 1], [1, 50]])
    nearest, distances = cosine_kmeans(features, 2, torch.Generator().manual_seed(0))
    assert nearest[0] == nearest[1] != nearest[2] == nearest[3] and distances.max() < 1e-3


def test_exemplars_come_from_object_like_clusters_one_for_each_image():
    features = torch.cat([AXES[:1].repeat(4, 1), AXES[1:2].repeat(2, 1)])
    scores, samples = torch.tensor([0.99, 0.99, 0.99, 0.9, 0.5, 0.5]), torch.tensor([0, 0, 1, 2, 3, 4])
    found = find_classes(features, scores, samples, EopsnConfig(), used_share=0, exemplars=0, seed=0)
    assert found == [[0, 2]]


def void_box(left):
    rois = Rois.of(torch.tensor([[left, 0, left + 50.0, 50]]), Role.VOID)
    rois.proposal_scores += 0.99
    return rois


def test_a_class_is_discovered_then_mined():
    method = ExemplarMining(
        MethodConfig("eopsn", eopsn=EopsnConfig(slots=2, cluster_every=1)), known_classes=3
    )
    views = [SampleView(sample, mirrored=sample == 1, size_hw=(100, 200)) for sample in range(4)]

    def step(progress, *observed):
        method.begin_step(progress, CPU)
        method.observe(*observed)
        method.end_step(Team())

    step(0.5, views[:2], [void_box(0), void_box(0)], (AXES[:1], AXES[:1]))
    assert not method.exemplars and method.class_bias.tolist() == [0, 0, 0, 0, -1e4, -1e4]

    step(0.6, views[:2], [void_box(0), void_box(0)], (AXES[:1], AXES[:1]))
    assert method.exemplars == {0: [(0, [0, 0, 0.25, 0.5], 4)], 1: [(1, [0.75, 0, 1, 0.5], 4)]}
    (exemplar,) = method.extra_truth(views[1], CPU)
    assert exemplar.boxes_xyxy.tolist() == [[0, 0, 50, 50]] and method.labels(exemplar).tolist() == [4]

    guide = views[method.extra_samples()[0]]
    probes = method.extra_rois(guide, VoidMap(torch.zeros(1, 1, dtype=torch.bool), 1))
    step(0.7, [*views[2:], guide], [void_box(50), void_box(50), *probes], (AXES[:1], AXES[1:2], AXES[:1]))
    assert method.exemplars[2] == [(2, [0.25, 0, 0.5, 0.5], 4)] and 3 not in method.exemplars
