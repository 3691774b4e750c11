import torch
from hypothesis import given
from hypothesis import strategies as st

from wildseg.methods.rois import Rois, Role, VoidMap, sample_rois


def right_half_void():
    void = torch.zeros(20, 40, dtype=torch.bool)
    void[:, 20:] = True
    return VoidMap(void, stride=1)


def test_a_box_needs_more_than_half_of_its_area_on_void():
    boxes = torch.tensor([[10.0, 0, 30, 10], [11, 0, 30, 10], [30, 0, 60, 10]])
    assert right_half_void().covers(boxes).tolist() == [False, True, False]
    assert VoidMap(right_half_void().void, 1, share=0.4).covers(boxes).tolist() == [True, True, False]


@given(st.integers(0, 2**32))
def test_coverage_equals_counting_pixels(seed):
    torch.manual_seed(seed)
    void, corners = torch.rand(12, 12) < 0.5, torch.randint(6, (20, 2))
    boxes = torch.cat([corners, corners + 1 + torch.randint(6, (20, 2))], dim=1)
    expected = [bool(void[y0:y1, x0:x1].float().mean() > 0.5) for x0, y0, x1, y1 in boxes.tolist()]
    assert VoidMap(void, stride=2).covers(2.0 * boxes).tolist() == expected


def test_components_are_8_connected():
    void = torch.tensor([[1, 0, 0, 0, 1], [0, 1, 0, 0, 0], [0, 0, 0, 0, 0]]).bool()
    assert VoidMap(void, 2).component_boxes(0).tolist() == [[0, 0, 4, 4], [8, 0, 10, 2]]
    assert VoidMap(void, 2).component_boxes(3).tolist() == [[0, 0, 4, 4]]


def test_foreground_is_never_void():
    truth = Rois.of(torch.tensor([[30.0, 0, 40, 10]]), Role.FOREGROUND, torch.tensor([7]))
    proposals = torch.tensor([[30.0, 0, 40, 8], [0, 0, 10, 10], [20, 10, 30, 20]])
    rois = sample_rois(proposals, torch.ones(3), truth, right_half_void(), count=16)
    found = zip(rois.boxes_xyxy[:, 0].tolist(), rois.roles.tolist(), rois.class_indices.tolist(), strict=True)
    assert sorted(found) == [(0, Role.BACKGROUND, -1), (20, Role.VOID, -1), *[(30, Role.FOREGROUND, 7)] * 2]


def test_foreground_has_a_quota_and_void_has_none():
    truth = Rois.of(torch.tensor([[0.0, 0, 10, 10]]), Role.FOREGROUND, torch.tensor([0]))
    proposals = torch.tensor([[0.0, 0, 10, 10]] * 30 + [[25, 0, 35, 10]] * 30)
    rois = sample_rois(proposals, torch.ones(60), truth, right_half_void(), count=16)
    assert rois.roles.tolist() == [Role.FOREGROUND] * 4 + [Role.VOID] * 12
