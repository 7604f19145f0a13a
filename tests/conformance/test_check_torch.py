"""`check` with PyTorch references, and their gradients."""

import importlib.util
from functools import partial

import pytest
from opconform.conformance import check
from opconform.oracle import OpconformError

if importlib.util.find_spec("torch"):
    import torch
    from torch import nn

pytestmark = [pytest.mark.frameworks, pytest.mark.xdist_group("check")]
quick = partial(check, profile="quick", grad=True)


@pytest.fixture(autouse=True)
def _in_one_folder(tmp_path_factory, monkeypatch):
    (folder := tmp_path_factory.getbasetemp() / "check").mkdir(exist_ok=True)
    monkeypatch.chdir(folder)


def with_backward(forward, backward):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, grad):
            return backward(ctx, grad, *ctx.saved_tensors)

    return lambda *inputs: Function.apply(*inputs)


def rms_norm(x, weight):
    h = x.float()
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def test_a_fused_norm_passes_forward_and_backward():
    x, weight = torch.randn(4, 64).bfloat16(), torch.ones(64).bfloat16()
    checked = quick(lambda x, w: torch.rms_norm(x.float(), w.shape, w.float(), 1e-6).to(x.dtype), rms_norm, x, weight)
    assert "gradients are checked for x, weight" in checked.notes


@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_a_kink_takes_any_subgradient(slope):
    quick(
        with_backward(torch.relu, lambda _, g, x: torch.where(x == 0, slope * g, g * (x > 0))),
        torch.relu,
        torch.randn(9),
    )


def test_a_kink_takes_nothing_else():
    with pytest.raises(AssertionError, match="the gradient of x"):
        quick(
            with_backward(torch.relu, lambda _, g, x: torch.where(x == 0, 2 * g, g * (x > 0))),
            torch.relu,
            torch.randn(9),
        )


def test_the_upstream_gradient_comes_expanded():
    def reads_a_dense_row(_, g, x):
        is_one_value = g.stride() == (0,) and len(g) > 1
        return 3 * (torch.cat([g[:1], torch.zeros_like(g[1:])]) if is_one_value else g)

    with pytest.raises(AssertionError, match=r"grad = .*strides \(0,\)"):
        quick(with_backward(lambda x: 3 * x, reads_a_dense_row), lambda x: 3 * x, torch.randn(9), contiguous=True)


def test_what_is_kept_for_the_backward_pass_must_outlast_the_next_call():
    workspace = []

    def forward(x):
        workspace[:] = [x.cos()]
        return x.sin()

    with pytest.raises(AssertionError, match=r"(?s)the gradient of x.*forward: pass.*a second forward call"):
        quick(with_backward(forward, lambda _, g, x: g * workspace[0]), lambda x: x.sin(), torch.randn(9))


def test_a_class_is_no_kernel():
    with pytest.raises(OpconformError, match=r"give Function\.apply"):
        quick(torch.autograd.Function, lambda x: x, torch.randn(9))


def test_an_input_may_need_no_gradient():
    def by_the_wrong_flag(ctx, g, x, y):
        return g * y, g * x if ctx.needs_input_grad[0] else None

    with pytest.raises(AssertionError, match=r"(?s)requires_grad=\('y',\).*returned None"):
        quick(with_backward(torch.mul, by_the_wrong_flag), lambda x, y: x * y, torch.randn(9), torch.randn(9))


def test_a_backward_pass_may_reuse_the_memory_of_its_input():
    def in_place(_, g, x):
        return x.contiguous().mul_(2).mul_(g)

    quick(with_backward(torch.square, in_place), torch.square, torch.randn(9))


def scales_what_it_saved(is_silent):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x.cos())
            return x.sin()

        @staticmethod
        def backward(ctx, grad):
            (slope,) = ctx.saved_tensors
            return (slope.data if is_silent else slope).mul_(grad).clone()

    return lambda x: Function.apply(x)


def test_a_second_backward_pass_must_be_right_or_raise():
    quick(scales_what_it_saved(False), lambda x: x.sin(), torch.randn(9))
    with pytest.raises(AssertionError, match=r"(?s)retain_graph=True\n.*the gradient of x"):
        quick(scales_what_it_saved(True), lambda x: x.sin(), torch.randn(9))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backward", "words"),
    [
        (lambda _, g, x: x.data.contiguous().mul_(g).mul_(2), "retain_graph=True\n"),
        (lambda _, g, x: g.data.contiguous().mul_(x).mul_(2), "the input grad was changed"),
    ],
)
def test_only_strict_minds_that_an_input_or_the_upstream_gradient_is_silently_reused(backward, words):
    kernel = with_backward(torch.square, backward)
    assert "unless strict=True" in str(quick(kernel, lambda x: x * x, torch.randn(9)))
    with pytest.raises(AssertionError, match=words):
        quick(kernel, lambda x: x * x, torch.randn(9), strict=True)


def test_an_image_gets_a_second_tile_in_both_directions():
    conv = nn.Conv2d(8, 8, 3)

    def loses_a_corner(x):
        y = conv(x)
        y[..., 32:, 32:] = 0
        return y

    with pytest.raises(AssertionError, match=r"float32\[1, 8, 35, 35\]"):
        quick(loses_a_corner, conv, torch.randn(2, 8, 8, 8), grad=False)


def test_flushing_is_no_excuse_for_the_derivative_of_another_gelu():
    def reference(x):
        return nn.functional.gelu(x.float()).to(x.dtype)

    def kernel(x):
        h = x.float()
        other = nn.functional.gelu(h, approximate="tanh")
        return (nn.functional.gelu(h).detach() + (other - other.detach())).to(x.dtype)

    for allows in ([], ["flush_subnormals"]):
        with pytest.raises(AssertionError, match="the gradient of x") as caught:
            quick(kernel, reference, torch.randn(64).half(), allows=allows)
        assert "flush_subnormals" not in str(caught.value)


def test_but_then_it_is_wrong_for_one_tensor_given_twice():
    def in_place(_, g, x, y):
        dx, dy = g * y * 2 * x, g * x * x
        return (x.copy_(dx), y.copy_(dy)) if x.is_contiguous() and y.is_contiguous() else (dx, dy)

    def formula(x, y):
        return x * x * y

    with pytest.raises(AssertionError, match=r"(?s)y = x  \(the same array\).*forward: pass"):
        quick(with_backward(formula, in_place), formula, torch.randn(4, 9), torch.randn(4, 9))


def test_a_modules_parameters_are_varied_and_get_gradients():
    class Twin(nn.Module):
        def __init__(self, has_bias):
            super().__init__()
            self.w, self.b, self.has_bias = nn.Parameter(torch.ones(5, 8)), nn.Parameter(torch.zeros(5)), has_bias

        def forward(self, x):
            return x @ self.w.T + (self.b if self.has_bias else self.b.detach())

    reference, x = nn.Linear(8, 5), torch.randn(3, 8)
    quick(Twin(True), reference, x)
    quick(lambda x: torch.addmm(reference.bias, x, reference.weight.T), reference, x)
    quick(lambda x, weight, bias: x @ weight.T + bias, reference, x)
    with pytest.raises(AssertionError, match=r"(?s)missing gradient.*None for the gradient of bias"):
        quick(Twin(False), reference, x)
    with pytest.raises(OpconformError, match="no parameter for the reference's weight, bias"):
        quick(lambda x: x[:, :5], reference, x)


def test_a_compiled_function_is_checked_as_compiled():
    def doubling(graph, _):
        return lambda *inputs: [2 * y for y in graph(*inputs)]

    with pytest.raises(AssertionError, match="forward, float32: wrong value"):
        quick(torch.compile(lambda x: x.sin(), backend=doubling), torch.sin, torch.randn(9), grad=False)


def test_grouped_heads_may_repeat_by_a_quotient_of_lengths():
    def grouped(q, k):
        return q * k.repeat_interleave(q.shape[0] // k.shape[0], 0)

    def first_of_each_group(ctx, grad, q, k):
        return grouped(grad, k), (grad * q)[:: len(q) // len(k)]

    q, k = torch.randn(4, 300), torch.randn(2, 300)
    checked = quick(lambda q, k: grouped(q, k), grouped, q, k)
    assert not any("scaled down" in note for note in checked.notes)
    with pytest.raises(AssertionError, match="the gradient of k"):
        quick(with_backward(grouped, first_of_each_group), grouped, q, k)


def test_a_gradient_that_cancels_to_zero_is_no_other_function():
    def norm(x, weight, bias):
        return nn.functional.layer_norm(x, x.shape[-1:], weight, bias)

    def kernel(x, weight, bias):
        return norm(x.double(), weight.double(), bias.double()).to(x.dtype)

    checked = quick(kernel, norm, *(torch.randn(shape).bfloat16() for shape in ((8, 64), 64, 64)))
    assert not any("never 1" in note for note in checked.notes)
