"""N-way K-shot classification: each task samples N classes, and labels them in a random order."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from taskspace.errors import InputError
from taskspace.meta.episodes import Episodes


@dataclass(frozen=True, kw_only=True, eq=False)
class FewShotTaskFamily:
    """The base class of the N-way K-shot classification families.

    Args:
        ways: The number N of classes in a task.
        shots: The number K of support examples of each class.
        queries: The number of query examples of each class.
        fixed_support: If true, a class has the same support examples in every task. By default
            each task samples its own.

    Raises:
        InputError: If `shots` or `queries` is below 1, or if `ways` is below 2 or above the
            family's number of classes.
    """

    ways: int = 5
    shots: int = 5
    queries: int = 5
    fixed_support: bool = False

    def __post_init__(self) -> None:
        if min(self.shots, self.queries) < 1 or not 2 <= self.ways <= self._count_classes():
            raise InputError(
                "shots and queries must be 1 or more, and ways must be between 2 and the "
                f"family's {self._count_classes()} classes"
            )

    def sample(self, count: int, generator: torch.Generator) -> Episodes:
        """Sample `count` tasks on the CPU, so that every device gets the same tasks."""
        class_order = torch.rand(count, self._count_classes(), generator=generator).argsort()
        x = self._sample_examples(class_order[:, : self.ways], generator)
        y = torch.arange(self.ways)[:, None].expand(x.shape[:3])
        support, query = slice(self.shots), slice(self.shots, None)
        tensors = (t[:, :, subset].flatten(1, 2) for subset in (support, query) for t in (x, y))
        return Episodes(*(t.float().div_(255) if t.dtype == torch.uint8 else t for t in tensors))

    def _count_classes(self) -> int:
        raise NotImplementedError

    def _sample_examples(self, class_indices: Tensor, generator: torch.Generator) -> Tensor:
        """Sample inputs (tasks, ways, shots + queries, ...) for `class_indices` (tasks, ways)."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True, eq=False)
class GridTasks(FewShotTaskFamily):
    """Tasks whose classes are Gaussians about the points of a centred grid with unit spacing.

    This is §5.1 of "On the Subspace Structure of Gradient-Based Meta-Learning", in two dimensions.
    `FewShotTaskFamily` describes the other arguments and the errors.

    Args:
        side: The number of points on each side of the square grid. There are `side`² classes.
        noise: The standard deviation of each coordinate about the class's grid point.

    >>> GridTasks(ways=3, shots=2).sample(4, torch.Generator()).support_x.shape
    torch.Size([4, 6, 2])
    """

    side: int = 5
    noise: float = 0.1

    def _count_classes(self) -> int:
        return self.side**2

    def _sample_examples(self, class_indices: Tensor, generator: torch.Generator) -> Tensor:
        grid_points = torch.stack([class_indices // self.side, class_indices % self.side], -1)
        centres = grid_points - (self.side - 1) / 2
        example_count = self.shots + self.queries
        offsets = torch.randn(*class_indices.shape, example_count, 2, generator=generator)
        if self.fixed_support:
            fixed_generator = torch.Generator().manual_seed(0)
            by_class = torch.randn(self._count_classes(), self.shots, 2, generator=fixed_generator)
            offsets[:, :, : self.shots] = by_class[class_indices]
        return centres[:, :, None] + self.noise * offsets


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageTasks(FewShotTaskFamily):
    """Tasks whose examples are sampled without replacement from the given classes.

    `FewShotTaskFamily` describes the other arguments and errors.

    Args:
        classes: One tensor of examples for each class. `uint8` examples are scaled to [0, 1].

    Raises:
        InputError: If a class has fewer than `shots` + `queries` examples, or if the examples of
            two classes differ in shape or dtype.

    >>> family = ImageTasks(classes=[torch.rand(10, 1, 8, 8) for _ in range(6)], shots=1)
    >>> family.sample(4, torch.Generator()).support_x.shape
    torch.Size([4, 5, 1, 8, 8])
    """

    classes: Sequence[Tensor]

    def __post_init__(self) -> None:
        super().__post_init__()
        if (min_size := min(map(len, self.classes))) < self.shots + self.queries:
            raise InputError(
                f"a class has {min_size} examples, "
                f"fewer than shots + queries = {self.shots + self.queries}"
            )
        if len({(images.shape[1:], images.dtype) for images in self.classes}) > 1:
            raise InputError("the examples of all classes must have the same shape and dtype")

    def _count_classes(self) -> int:
        return len(self.classes)

    def _sample_examples(self, class_indices: Tensor, generator: torch.Generator) -> Tensor:
        def sample_images(images: Tensor) -> Tensor:
            sort_keys = torch.rand(len(images), generator=generator)
            if self.fixed_support:
                sort_keys[: self.shots] = torch.arange(-self.shots, 0)
            return images[sort_keys.argsort()[: self.shots + self.queries]]

        x = torch.stack([sample_images(self.classes[k]) for k in class_indices.flatten().tolist()])
        return x.reshape(*class_indices.shape, *x.shape[1:])
