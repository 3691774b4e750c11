"""The same shapes in each label format, written without wildseg's help.

`photos` has, for each photo's stem, a list of (class name, [(x, y), ...]). The shapes do not overlap.
"""

import functools
import io

import numpy as np
from PIL import Image
from pycocotools import mask as rle
from toys import write_json

HEIGHT, WIDTH = 48, 64
NAMES = ["car", "person"]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def encoded(pixels, format="PNG"):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


@functools.cache
def photo(format="JPEG"):
    return encoded(np.full((HEIGHT, WIDTH, 3), 128, np.uint8), format)


def filled(points):
    return rle.decode(rle.frPyObjects([np.ravel(points).tolist()], HEIGHT, WIDTH))[..., 0] > 0


def painted(shapes, value_of, dtype=np.uint8):
    """`value_of` takes a class's index and an object's number."""
    values = np.zeros((HEIGHT, WIDTH), dtype)
    for number, (name, points) in enumerate(shapes, 1):
        values[filled(points)] = value_of(NAMES.index(name), number)
    return values


def corners(points):
    return [*np.min(points, axis=0).tolist(), *np.max(points, axis=0).tolist()]


def coco(root, photos):
    images = []
    annotations = []
    for number, (stem, shapes) in enumerate(photos.items()):
        write(root / f"images/{stem}.jpg", photo())
        images.append({"id": number, "file_name": f"{stem}.jpg", "height": HEIGHT, "width": WIDTH})
        annotations += [
            {
                "image_id": number,
                "category_id": NAMES.index(name),
                "segmentation": [np.ravel(points).tolist()],
            }
            for name, points in shapes
        ]
    categories = [{"id": number, "name": name} for number, name in enumerate(NAMES)]
    write_json(root / "labels.json", {"images": images, "annotations": annotations, "categories": categories})


def yolo(root, photos, numbers_of=lambda fractions: fractions.ravel()):
    write(root / "data.yaml", "train: images/train\nval: images/train\nnames:\n  0: car\n  1: person\n")
    for stem, shapes in photos.items():
        write(root / f"images/train/{stem}.jpg", photo())
        rows = [
            (NAMES.index(name), numbers_of(np.divide(points, (WIDTH, HEIGHT)))) for name, points in shapes
        ]
        lines = (f"{index} {' '.join(f'{n:.6f}' for n in numbers)}\n" for index, numbers in rows)
        write(root / f"labels/train/{stem}.txt", "".join(lines))


def yolo_boxes(root, photos):
    yolo(root, photos, lambda points: [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)])


def yolo_folder(root, photos):
    yolo(root, photos)
    (root / "data.yaml").unlink()
    write(root / "classes.txt", "car\nperson\n")


def labelme(root, photos, shape_of=lambda points: {"shape_type": "polygon", "points": points}):
    for stem, shapes in photos.items():
        write(root / f"{stem}.jpg", photo())
        entries = [{"label": name, "group_id": None} | shape_of(points) for name, points in shapes]
        size = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
        write_json(root / f"{stem}.json", {"shapes": entries, "imagePath": f"{stem}.jpg"} | size)


def labelme_boxes(root, photos):
    labelme(root, photos, lambda points: {"shape_type": "rectangle", "points": [points[2], points[0]]})


def voc(root, photos):
    write(root / "class_names.txt", "_background_\ncar\nperson\n")
    write(root / "ImageSets/Segmentation/train.txt", "".join(f"{stem}\n" for stem in photos))
    for stem, shapes in photos.items():
        write(root / f"JPEGImages/{stem}.jpg", photo())
        write(root / f"SegmentationClass/{stem}.png", encoded(painted(shapes, lambda index, _: index + 1)))
        write(root / f"SegmentationObject/{stem}.png", encoded(painted(shapes, lambda _, number: number)))


def voc_boxes(root, photos):
    for stem, shapes in photos.items():
        write(root / f"JPEGImages/{stem}.jpg", photo())
        objects = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{left + 1}</xmin><ymin>{top + 1}</ymin>"
            f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
            for name, points in shapes
            for left, top, right, bottom in [corners(points)]
        )
        head = f"<filename>{stem}.jpg</filename><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        write(root / f"Annotations/{stem}.xml", f"<annotation>\n{head}\n{objects}</annotation>\n")


def cityscapes(root, photos):
    for stem, shapes in photos.items():
        write(root / f"leftImg8bit/train/town/{stem}_leftImg8bit.png", photo("PNG"))
        values = painted(shapes, lambda index, number: (26000, 24000)[index] + number, np.uint16)
        write(root / f"gtFine/train/town/{stem}_gtFine_instanceIds.png", encoded(values))


def _cvat_polygon(name, points):
    return f'<polygon label="{name}" points="{";".join(f"{x},{y}" for x, y in points)}"/>'


def cvat(root, photos, element_of=_cvat_polygon):
    images = []
    for number, (stem, shapes) in enumerate(photos.items()):
        write(root / f"images/{stem}.jpg", photo())
        elements = "\n".join(element_of(*shape) for shape in shapes)
        head = f'id="{number}" name="{stem}.jpg" width="{WIDTH}" height="{HEIGHT}"'
        images.append(f"<image {head}>\n{elements}\n</image>\n")
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    meta = f"<meta><task><labels>{labels}</labels></task></meta>"
    declaration = '<?xml version="1.0" encoding="utf-8"?>'
    write(
        root / "annotations.xml", f"{declaration}\n<annotations>\n{meta}\n{''.join(images)}</annotations>\n"
    )


def cvat_boxes(root, photos):
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    cvat(root, photos, lambda name, points: box.format(name, *corners(points)))


def cvat_masks(root, photos):
    def element_of(name, points):
        left, top, right, bottom = map(int, corners(points))
        mask = filled(points)[top : bottom + 1, left : right + 1]
        edges = np.flatnonzero(np.diff([0, *mask.ravel().astype(int), 2]))
        runs = ", ".join(map(str, np.diff([0, *edges])))
        place = f'left="{left}" top="{top}" width="{mask.shape[1]}" height="{mask.shape[0]}"'
        return f'<mask label="{name}" rle="{runs}" {place}/>'

    cvat(root, photos, element_of)


def masks(root, photos):
    write_json(
        root / "classes.json", [{"id": n, "name": name, "isthing": 1} for n, name in enumerate(NAMES, 1)]
    )
    for stem, shapes in photos.items():
        write(root / f"images/{stem}.jpg", photo())
        write(root / f"masks/{stem}.png", encoded(painted(shapes, lambda index, _: index + 1)))


OF_OUTLINES = [coco, yolo, yolo_folder, labelme, voc, cityscapes, cvat, cvat_masks, masks]
OF_BOXES = [yolo_boxes, labelme_boxes, voc_boxes, cvat_boxes]
