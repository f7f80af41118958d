"""Second-order MAML (Finn et al., 2017), batched over tasks."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from taskspace.errors import InputError
from taskspace.meta.batch_norm import configure_batch_norm
from taskspace.meta.batching import BatchedModel, Loss, WeightSequence
from taskspace.meta.episodes import Episodes
from taskspace.meta.validation import validate_layers
from taskspace.models.copying import clone_module
from taskspace.models.cudnn import use_deterministic_cudnn

# These limit the sums over the tasks of one chunk. The four-layer CNN then needs a few GB.
_MAX_INPUTS_PER_CHUNK = 2**19
_MAX_WEIGHTS_PER_CHUNK = 2**25


class MAML:
    """A learner that adapts a copy of `model` to each task by gradient descent.

    Each inner step is θ′ = θ − α ∇L(θ; support), which is Eq. 1 of "On the Subspace Structure of
    Gradient-Based Meta-Learning". The meta-gradient is of second order (Finn et al., 2017). The
    tasks of a batch run in chunks that fit in memory, on the device of `model`; `BatchedModel`
    describes the three implementations, which give the same result. The one for plain ReLU networks
    has no third derivative.

    Supported modules:
        Convolutions, normalisations, attention, recurrent layers, embeddings, hooks, and tied or
        reparametrised weights are supported. Parameters that do not require a gradient stay fixed.
        Batch norm uses the statistics of each task's own batch, unless the layer is frozen and in
        evaluation mode when the learner is built. It then keeps its running statistics, even after
        `train()`. Activation checkpointing is disabled while the learner runs, sparse embeddings
        get dense gradients, and normalisations compute their statistics in float32 under autocast.

    Side effects:
        A `forward` may update a buffer, as `spectral_norm` does, set an attribute, overwrite a
        weight to constrain it, or hook an activation's gradient. The learner detects this with one
        extra pass on a copy, and then runs each task as if on a fresh copy of the module. The state
        persists from a task's inner steps to its queries and is then discarded, so meta-training
        changes no buffer. Gradients pass through an overwritten weight unchanged, as in torch.
        Only the layers' tensors and attributes, with their lists and dictionaries, are copied;
        other objects are shared between tasks.

    Unsupported modules:
        Each of these raises an `InputError` that names the cause. The constructor detects the first
        three, and the methods that run the model detect the others.

        - A lazy layer without weights. Call the model on one batch first.
        - A trainable complex parameter. Store real pairs, and call `torch.view_as_complex`.
        - A TorchScript or `DataParallel` model. Pass the plain module.
        - A trainable embedding with `max_norm`. Remove `max_norm`, or freeze the layer.
        - A trainable `EmbeddingBag` or a `once_differentiable` function, if a meta-gradient is
          needed. Use operations that have a second derivative.
        - Batch norm or instance norm over one value per channel. Use more points, or layer norm.
        - A `forward` that reads a parameter from a closure or a plain list. Read it from `self`.
        - A `forward` that assigns a new `nn.Parameter` to a trainable one. Use a local variable.

    Args:
        model: The module to copy. Its parameters are the initialisation θ, and are not modified.
        loss: `loss(output, targets)` returns one task's mean loss, as a scalar.
        inner_rate: The learning rate α of the inner steps.
        inner_steps: The number of inner steps on each task.

    Raises:
        InputError: If `inner_rate` is not positive, if `inner_steps` is below 1, if no parameter
            requires a gradient, or if `model` is unsupported.

    >>> model = nn.Linear(1, 1, bias=False)
    >>> _ = nn.init.zeros_(model.weight)
    >>> learner = MAML(model, nn.functional.mse_loss, inner_rate=0.25)
    >>> x, y = torch.ones(2, 1, 1), torch.tensor([[[2.0]], [[-4.0]]])
    >>> learner.adapted_parameters(Episodes(x, y, x, y)).tolist()
    [[1.0], [-2.0]]
    >>> learner.query_losses(Episodes(x, y, x, y)).tolist()
    [1.0, 4.0]
    """

    def __init__(
        self, model: nn.Module, loss: Loss, *, inner_rate: float, inner_steps: int = 1
    ) -> None:
        if not (inner_rate > 0 and inner_steps >= 1):
            raise InputError(
                "inner_rate must be positive and inner_steps 1 or more, "
                f"not {inner_rate} and {inner_steps}"
            )
        validate_layers(model)
        self.model: nn.Module = clone_module(model)
        configure_batch_norm(self.model)
        self.inner_rate = inner_rate
        self.inner_steps = inner_steps
        if not self.parameters():
            raise InputError("the model has no parameters that require a gradient")
        self._batched = BatchedModel(self.model, loss, original=model)

    @property
    def loss(self) -> Loss:
        """The loss of one task."""
        return self._batched.loss

    def parameters(self) -> dict[str, Tensor]:
        """Return the initialisation θ.

        Returns:
            The parameters of `model` that require a gradient, by name. They are not copies.

        Example:
            >>> learner = MAML(nn.Linear(1, 1), nn.functional.mse_loss, inner_rate=0.1)
            >>> list(learner.parameters())
            ['weight', 'bias']
        """
        return {name: p for name, p in self.model.named_parameters() if p.requires_grad}

    def get_factors(self) -> dict[str, Tensor]:
        """Return the tensors that are meta-learned in addition to θ.

        Returns:
            The tensors by name. MAML has none; `MetaCurvature` has the factors of its
            preconditioner.

        Example:
            >>> learner = MAML(nn.Linear(1, 1), nn.functional.mse_loss, inner_rate=0.1)
            >>> learner.get_factors()
            {}
        """
        return {}

    @torch.no_grad()
    @use_deterministic_cudnn()
    def adapted_parameters(self, episodes: Episodes) -> Tensor:
        """Adapt to the support set of each task in `episodes`.

        Args:
            episodes: The tasks, on any device.

        Returns:
            The flattened θ′ of each task, with shape (tasks, parameters) and no gradient.

        Raises:
            InputError: If the shapes of `episodes` are invalid, if the loss is not a scalar, or if
                the model is unsupported.

        Example:
            >>> learner = MAML(nn.Linear(1, 1), nn.functional.mse_loss, inner_rate=0.1)
            >>> x = y = torch.ones(3, 5, 1)
            >>> learner.adapted_parameters(Episodes(x, y, x, y)).shape
            torch.Size([3, 2])
        """
        initial = list(self.parameters().values())
        rows = initial[0].new_empty(len(episodes.support_x), sum(p.numel() for p in initial))
        for chunk, chunk_rows in self._split_with_rows(episodes, rows):
            with self._batched.isolate_task():
                weights = self._adapt_weights(chunk)
            torch.cat([w.reshape(len(chunk_rows), -1) for w in weights], dim=1, out=chunk_rows)
        return rows

    @use_deterministic_cudnn()
    def query_losses(self, episodes: Episodes) -> Tensor:
        """Adapt to each task in `episodes`, and compute its query loss L(θ′; query).

        Args:
            episodes: The tasks, on any device.

        Returns:
            The losses, with shape (tasks,). They are differentiable through the inner steps.

        Raises:
            InputError: In the same cases as `adapted_parameters`.

        Example:
            >>> learner = MAML(nn.Linear(1, 1), nn.functional.mse_loss, inner_rate=0.1)
            >>> x = y = torch.ones(3, 5, 1)
            >>> losses = learner.query_losses(Episodes(x, y, x, y))
            >>> losses.shape, losses.requires_grad
            (torch.Size([3]), True)
        """
        losses = []
        for chunk in self.split_episodes(episodes):
            with self._batched.isolate_task():
                weights = self._adapt_weights(chunk)
                losses.append(self._batched.compute_losses(weights, chunk.query_x, chunk.query_y))
        return torch.cat(losses)

    @torch.no_grad()
    @use_deterministic_cudnn()
    def query_outputs(self, rows: Tensor, episodes: Episodes) -> Tensor:
        """Evaluate the model on each task's query inputs, with that task's row as its weights.

        Args:
            rows: Flattened weights with shape (tasks, parameters), as from `adapted_parameters`.
            episodes: The tasks. If the model has side effects, the inner steps on their support
                sets are repeated, to restore the state that `rows` does not contain.

        Returns:
            The outputs, with shape (tasks, points, ...). The model must return a single tensor.

        Raises:
            InputError: If the shapes of `episodes` are invalid, or if the model is unsupported.

        Example:
            >>> learner = MAML(nn.Linear(1, 1), nn.functional.mse_loss, inner_rate=0.1)
            >>> x = y = torch.ones(1, 2, 1)
            >>> rows = torch.tensor([[2.0, 1.0]])  # The weight and the bias.
            >>> learner.query_outputs(rows, Episodes(x, y, x, y)).tolist()
            [[[3.0], [3.0]]]
        """
        initial, outputs = list(self.parameters().values()), []
        for chunk, chunk_rows in self._split_with_rows(episodes, rows):
            blocks = chunk_rows.to(initial[0]).split([p.numel() for p in initial], 1)
            weights = [b.reshape(-1, *p.shape) for b, p in zip(blocks, initial, strict=True)]
            with self._batched.isolate_task():
                if any(self._batched.side_effects):
                    self._adapt_weights(chunk)
                copies = self._batched.copy_if_writable(weights)
                outputs.append(self._batched.compute_outputs(copies, chunk.query_x))
        return torch.cat(outputs)

    def split_episodes(self, episodes: Episodes) -> Iterator[Episodes]:
        """Split `episodes` into chunks that fit in memory.

        Args:
            episodes: The tasks, on any device.

        Returns:
            An iterator over the chunks, in order, with the model's device and dtype.

        Raises:
            InputError: If the shapes of `episodes` are invalid, or if the model is unsupported.

        Example:
            >>> learner = MAML(nn.Linear(1, 1), nn.functional.mse_loss, inner_rate=0.1)
            >>> x = y = torch.ones(3, 5, 1)
            >>> [len(chunk.query_x) for chunk in learner.split_episodes(Episodes(x, y, x, y))]
            [3]
        """
        return map(self._cast_episodes, episodes.split(self._compute_chunk_size(episodes)))

    def _split_with_rows(
        self, episodes: Episodes, rows: Tensor
    ) -> Iterator[tuple[Episodes, Tensor]]:
        """Pair each chunk of `episodes` with a view of its tasks' `rows`."""
        row_chunks = rows.split(self._compute_chunk_size(episodes))
        return zip(self.split_episodes(episodes), row_chunks, strict=True)

    def _compute_chunk_size(self, episodes: Episodes) -> int:
        """Validate `episodes`, detect side effects, and return the number of tasks per chunk."""
        episodes.validate_shapes()
        self._batched.update_side_effects(lambda: self._get_first_support_inputs(episodes))
        input_count = episodes.support_x[0].numel() + episodes.query_x[0].numel()
        weight_count = sum(p.numel() for p in self.parameters().values())
        max_size = min(_MAX_INPUTS_PER_CHUNK // input_count, _MAX_WEIGHTS_PER_CHUNK // weight_count)
        return 1 if self._batched.requires_sequential_loop else max(max_size, 1)

    def _get_first_support_inputs(self, episodes: Episodes) -> Tensor:
        return self._cast_episodes(Episodes(*(tensor[:1] for tensor in episodes))).support_x[0]

    def _cast_episodes(self, episodes: Episodes) -> Episodes:
        """Convert `episodes` to the model's device and dtype."""
        parameter = next(iter(self.parameters().values()))
        return episodes.to(parameter.device, parameter.dtype)

    def _adapt_weights(self, chunk: Episodes) -> WeightSequence:
        """Take the inner steps on the support sets of `chunk`, and return θ′ with a task axis."""
        x, y, initial = chunk.support_x, chunk.support_y, self.parameters()
        weights = self._batched.copy_if_writable(list(initial.values()))
        for step in range(self.inner_steps):
            gradients = self._batched.compute_gradients(weights, x, y, are_weights_shared=step == 0)
            weights = [
                weight.add(self._precondition_gradient(name, gradient), alpha=-self.inner_rate)
                for name, weight, gradient in zip(initial, weights, gradients, strict=True)
            ]
        return weights

    def _precondition_gradient(self, name: str, gradient: Tensor) -> Tensor:
        """Return G ∇L for the parameter `name`. In MAML, G is the identity."""
        return gradient
