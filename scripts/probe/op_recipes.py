"""How to call each op: names, and the positional arguments of ordinary calls.

In-place forms are found from these, and listed only when they take other arguments.
"""

import operator

import torch
from torch import Tensor

from .observe import Call
from .samples import (
    COMPLEX,
    CTC,
    DEFINITE,
    IM,
    IMAGES,
    IV,
    MASK,
    SCALAR,
    SIGNS,
    X1,
    X2,
    X3,
    B,
    Fresh,
    M,
    Sample,
    V,
    floats,
    ints,
    unpooling,
)

Recipes = list[tuple[str, list[Sample]]]

ELEMENTWISE: Recipes = [
    (
        """abs absolute acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan
        atanh ceil cos cosh deg2rad digamma erf erfc erfinv exp exp2 expm1 fix floor frac i0 lgamma
        log log10 log1p log2 logit nan_to_num neg negative positive rad2deg reciprocal round rsqrt
        sgn sigmoid sign sin sinc sinh sqrt square tan tanh trunc angle frexp
        isfinite isinf isnan isneginf isposinf isreal signbit logical_not
        special.expit special.logit special.erf special.erfc special.erfcx special.erfinv
        special.entr special.exp2 special.expm1 special.log1p special.gammaln special.digamma
        special.psi special.i0 special.i0e special.i1 special.i1e special.ndtr special.ndtri
        special.log_ndtr special.sinc
        relu relu6 leaky_relu elu selu celu silu gelu mish hardtanh hardswish hardsigmoid
        hardshrink softshrink tanhshrink softplus softsign logsigmoid glu gumbel_softmax normalize
        dropout""",
        [(M,), (X2,)],
    ),
    (
        """add sub subtract rsub mul multiply div divide true_divide floor_divide remainder fmod pow
        float_power atan2 arctan2 hypot copysign logaddexp logaddexp2 xlogy special.xlogy
        special.xlog1py maximum minimum fmax fmin max.other min.other heaviside complex polar
        eq ne lt le gt ge not_equal less less_equal greater greater_equal isclose""",
        [(M, M), (M, V)],
    ),
    ("logical_and logical_or logical_xor", [(M, M), (MASK, ints(4, 4, high=2))]),
    ("pow.scalar", [(M, 2), (M, 0.5), (M, 3)]),
    ("mul.scalar div.scalar", [(M, 2)]),
    ("pow.base div.scalar_numerator", [(2, M)]),
    ("bitwise_and bitwise_or bitwise_xor", [(IM, IM), (MASK, MASK)]),
    ("bitwise_not", [(IM,), (MASK,)]),
    ("bitwise_left_shift bitwise_right_shift gcd lcm", [(IM, ints(4, 4, high=5))]),
    ("clamp clip", [(M, 0.2, 0.7), (M, 0.2), (M, M, M)]),
    ("clamp_min clamp_max", [(M, 0.5), (M, M)]),
    ("lerp", [(M, M, 0.5), (M, M, M)]),
    ("addcmul addcdiv", [(M, M, M)]),
    ("where", [(MASK, M, M)]),
    ("threshold", [(M, 0.5, 0.0)]),
    ("prelu", [(M, V), (X2, floats(1))]),
    ("rrelu", [(SIGNS, 0.1, 0.3, True)]),
    ("softmax log_softmax softmin special.softmax special.log_softmax", [(M, 1), (X2, 1)]),
]

REDUCTIONS: Recipes = [
    (
        "sum nansum mean nanmean prod amax amin argmax argmin all any",
        [(M,), (M, 1), (X2, 1)],
    ),
    ("std var std_mean var_mean", [(M,), (M, (1,)), (X2, (1,), False)]),
    ("count_nonzero", [(M,), (M, 1)]),
    ("max min median nanmedian aminmax trace unique unique_consecutive histc msort", [(M,)]),
    (
        """max.dim min.dim median.dim nanmedian.dim mode sort argsort cumsum cumprod cummax cummin
        logcumsumexp logsumexp special.logsumexp""",
        [(M, 1), (X2, 1)],
    ),
    ("topk kthvalue", [(M, 2), (X2, 2, 1)]),
    ("quantile nanquantile", [(M, 0.5), (M, 0.5, 1)]),
    ("norm linalg.norm linalg.vector_norm", [(M,), (M, 2, 1), (M, 1, 1)]),
    ("renorm", [(M, 2, 0, 0.5)]),
    ("diff cov corrcoef pdist linalg.matrix_norm", [(M,)]),
    ("dist cdist pairwise_distance cosine_similarity trapezoid trapz isin", [(M, M)]),
    ("bincount", [(IV,)]),
    ("bucketize searchsorted", [(V, V)]),
]

ALGEBRA: Recipes = [
    ("matmul linalg.matmul", [(M, M), (B, B), (B, M), (M, V), (V, V)]),
    ("mm inner kron tensordot linalg.vecdot", [(M, M)]),
    ("bmm", [(B, B)]),
    ("mv", [(M, V)]),
    ("dot vdot outer ger", [(V, V)]),
    ("cross linalg.cross", [(floats(4, 3), floats(4, 3))]),
    ("addmm", [(M, M, M)]),
    ("addmv", [(V, M, V)]),
    ("addr", [(M, V, V)]),
    ("addbmm", [(M, B, B)]),
    ("baddbmm", [(B, B, B)]),
    ("einsum", [("ij,jk->ik", [M, M]), ("bij,bkj->bik", [B, B]), ("ij,ij->i", [M, M])]),
    ("linalg.multi_dot", [([M, M],), ([M, M, M],)]),
    (
        """inverse pinverse det logdet slogdet svd matrix_exp cholesky_inverse linalg.inv
        linalg.pinv linalg.det linalg.slogdet linalg.cholesky linalg.qr linalg.svd linalg.svdvals
        linalg.eigh linalg.eigvalsh linalg.eigvals linalg.matrix_exp linalg.matrix_rank""",
        [(DEFINITE,)],
    ),
    ("matrix_power linalg.matrix_power", [(M, 2), (M, 3)]),
    ("linalg.solve cholesky_solve", [(DEFINITE, DEFINITE)]),
    (
        """fft.fft fft.ifft fft.fft2 fft.ifft2 fft.fftn fft.ifftn fft.rfft fft.rfft2 fft.rfftn
        fft.fftshift fft.ifftshift""",
        [(M,), (X2,)],
    ),
    ("fft.irfft fft.irfft2 fft.irfftn view_as_real real imag conj", [(COMPLEX,)]),
    ("view_as_complex", [(floats(4, 2),)]),
    ("fft.fftfreq fft.rfftfreq", [(4,)]),
    ("stft", [(floats(32), 8, 4, 8, floats(8), True, "reflect", False, True, True)]),
]

SHAPES: Recipes = [
    (
        """clone detach contiguous cpu float double half bfloat16 long int short byte char bool t
        adjoint ravel fliplr flipud rot90 tril triu diagonal diag_embed diagflat nonzero
        argwhere where.condition unbind as_tensor asarray tensor atleast_1d atleast_2d""",
        [(M,)],
    ),
    ("atleast_3d", [(M,), (B,)]),
    ("diag", [(M,), (V,)]),
    ("to type", [(M, torch.float32)]),
    ("type_as view_as reshape_as expand_as", [(M, M)]),
    ("view reshape", [(M, (2, 8)), (M, (-1,))]),
    ("expand broadcast_to", [(V, (4, 4))]),
    ("squeeze", [(floats(4, 1),), (floats(4, 1), 1)]),
    ("unsqueeze", [(M, 1)]),
    ("flatten", [(M,), (X2, 1)]),
    ("unflatten", [(M, 1, (2, 2))]),
    ("transpose swapaxes swapdims movedim moveaxis select", [(M, 0, 1)]),
    ("permute flip", [(M, (1, 0))]),
    ("narrow unfold.method", [(M, 1, 2, 2)]),
    ("as_strided", [(M, (2, 2), (1, 2))]),
    ("chunk split tensor_split hsplit vsplit", [(M, 2)]),
    ("dsplit", [(B, 2)]),
    ("split_with_sizes", [(M, (1, 3))]),
    ("repeat tile", [(M, (2, 1)), (M, (1, 1))]),
    ("repeat_interleave", [(M, 2), (M, 2, 1)]),
    ("roll", [(M, (1,), (1,))]),
    (
        "cat concat concatenate stack hstack vstack dstack column_stack row_stack",
        [([M, M],), ([M],)],
    ),
    ("meshgrid broadcast_tensors block_diag cartesian_prod", [([V, V],)]),
    ("gather", [(M, 1, IM)]),
    ("take", [(M, IV)]),
    ("take_along_dim", [(M, IM, 1)]),
    ("index_select", [(M, 1, IV)]),
    ("index_add index_copy", [(M, 1, IV, M)]),
    ("index_fill", [(M, 1, IV, 0.5), (M, 1, IV, SCALAR)]),
    ("index_put", [(M, (IV,), M)]),
    ("index_reduce", [(M, 1, IV, M, "mean"), (M, 1, IV, M, "amax")]),
    ("put", [(M, IV, V)]),
    ("scatter", [(M, 1, IM, M), (M, 1, IM, 0.5)]),
    ("scatter_add", [(M, 1, IM, M)]),
    ("scatter_reduce", [(M, 1, IM, M, "sum"), (M, 1, IM, M, "amax")]),
    ("select_scatter", [(M, V, 0, 1)]),
    ("slice_scatter", [(M, M)]),
    ("diagonal_scatter", [(M, V)]),
    ("masked_fill", [(M, MASK, 0.5), (M, MASK, SCALAR)]),
    ("masked_select", [(M, MASK)]),
    ("masked_scatter", [(M, MASK, M)]),
    ("one_hot", [(IV, 4)]),
]

FACTORIES: Recipes = [
    ("zeros ones empty rand randn", [((4, 4),)]),
    ("full", [((4, 4), 0.5)]),
    ("eye", [(4,), (4, 4)]),
    ("randperm hann_window hamming_window blackman_window bartlett_window", [(4,)]),
    ("arange", [(4,), (0.0, 1.0, 0.25)]),
    ("linspace logspace", [(0, 1, 4)]),
    ("randint", [(0, 4, (4,))]),
    ("tril_indices triu_indices", [(4, 4)]),
    ("zeros_like ones_like empty_like rand_like randn_like bernoulli poisson", [(M,)]),
    ("full_like fill", [(M, 0.5)]),
    ("randint_like", [(M, 0, 4)]),
    ("new_zeros new_ones new_empty resize_", [(M, (2, 2))]),
    ("new_full", [(M, (2, 2), 0.5)]),
    ("new_tensor new", [(M, [1.0, 2.0])]),
    ("from_numpy", [(Fresh(lambda: torch.ones(4).numpy()),)]),
    ("multinomial", [(M, 2)]),
    ("normal", [(M, M)]),
    ("fill_", [(M, 0.5), (M, SCALAR)]),
    ("fill_diagonal_ bernoulli_ geometric_", [(M, 0.5)]),
    ("random_", [(M, 0, 4)]),
    ("copy_", [(M, M)]),
    ("resize_as_", [(M, V)]),
    (
        "zero_ normal_ uniform_ exponential_ cauchy_ log_normal_ requires_grad_ share_memory_",
        [(M,)],
    ),
    (
        """size dim ndimension numel nelement stride tolist numpy element_size data_ptr get_device
        storage_offset is_contiguous is_floating_point is_complex is_tensor""",
        [(M,)],
    ),
    ("item is_nonzero", [(SCALAR,)]),
    ("equal allclose", [(M, M)]),
]

NETWORKS: Recipes = [
    ("linear", [(M, M, V), (M, M), (B, M, V)]),
    ("bilinear", [(M, M, B, V)]),
    ("embedding", [(IM, M)]),
    ("embedding_bag", [(IM, M)]),
    (
        "scaled_dot_product_attention",
        [(x, x, x, m) for x in (X1, X2) for m in (None, floats(1, 1))],
    ),
    ("batch_norm", [(X2, V, V, V, V, True), (X2, V, V, V, V, False), (M, None, None, V, V, True)]),
    ("instance_norm", [(X2,), (X2, None, None, V, V)]),
    ("group_norm", [(X2, 2), (X2, 2, V, V)]),
    ("layer_norm", [(M, (4,)), (B, (4,), V, V)]),
    ("rms_norm", [(M, (4,)), (B, (4,), V)]),
    ("local_response_norm pixel_shuffle pixel_unshuffle channel_shuffle unfold", [(X2, 2)]),
    ("fold", [(floats(2, 4, 4), (3, 3), 2)]),
    ("alpha_dropout feature_alpha_dropout", [(X2, 0.5, True)]),
    ("pad", [(X2, (1, 1, 1, 1)), (M, (1, 1))]),
    ("pad.reflect", [(X2, (1, 1, 1, 1), "reflect")]),
    ("pad.replicate", [(X2, (1, 1, 1, 1), "replicate")]),
    ("pad.circular", [(X2, (1, 1, 1, 1), "circular")]),
    (
        "interpolate upsample",
        [(X2, None, 2, mode) for mode in ("nearest", "bilinear", "bicubic")]
        + [(X1, 8, None, "linear"), (X3, 8, None, "trilinear")],
    ),
    ("upsample_nearest upsample_bilinear", [(X2, 8)]),
    ("grid_sample", [(X2, floats(2, 3, 3, 2))]),
    ("affine_grid", [(floats(2, 2, 3), (2, 4, 6, 6))]),
    (
        """mse_loss l1_loss smooth_l1_loss huber_loss kl_div poisson_nll_loss soft_margin_loss
        hinge_embedding_loss multilabel_soft_margin_loss""",
        [(M, M)],
    ),
    ("binary_cross_entropy", [(M, M), (M, M, V)]),
    ("binary_cross_entropy_with_logits", [(M, M), (M, M, V, None, None, "mean", V)]),
    ("cross_entropy nll_loss", [(M, IV), (M, IV, V), (X2, ints(2, 6, 6))]),
    ("cross_entropy.probabilities", [(M, M)]),
    ("multi_margin_loss", [(M, IV)]),
    ("multilabel_margin_loss", [(M, IM)]),
    ("margin_ranking_loss", [(V, V, SIGNS)]),
    ("cosine_embedding_loss", [(M, M, SIGNS)]),
    ("triplet_margin_loss triplet_margin_with_distance_loss gaussian_nll_loss", [(M, M, M)]),
    ("ctc_loss", [CTC]),
]


def _spatial(rank: int) -> Recipes:
    image, kernel = IMAGES[rank], floats(4, 4, *[3] * rank)
    return [
        (f"conv{rank}d conv_transpose{rank}d", [(image, kernel, V), (image, kernel)]),
        (f"max_pool{rank}d avg_pool{rank}d", [(image, 2)]),
        (f"adaptive_avg_pool{rank}d adaptive_max_pool{rank}d", [(image, 1), (image, 2)]),
        (f"lp_pool{rank}d", [(image, 2, 2)]),
        (f"max_unpool{rank}d", [(*unpooling(rank), 2)]),
        (f"dropout{rank}d", [(image,)]),
    ]


def _spread(call: Call) -> Call:
    return lambda tensors: call(*tensors)


RECIPES = ELEMENTWISE + REDUCTIONS + ALGEBRA + SHAPES + FACTORIES + NETWORKS
RECIPES += [recipe for rank in IMAGES for recipe in _spatial(rank)]

# Entries that are not simply the function or method of their name.
CALLS: dict[str, Call] = {
    "div.scalar_numerator": operator.truediv,
    "unfold.method": Tensor.unfold,
    "broadcast_tensors": _spread(torch.broadcast_tensors),
    "block_diag": _spread(torch.block_diag),
    "cartesian_prod": _spread(torch.cartesian_prod),
}

# Parameter names that neither a signature nor an operator schema gives.
_PARAMS = {
    """cpu float double half bfloat16 long int short byte char bool ndimension nelement tolist numpy
    data_ptr get_device logsigmoid atleast_1d atleast_2d atleast_3d""": "input",
    "size stride": "input dim",
    "to": "input device dtype",
    "type": "input dtype",
    "copy_": "input other non_blocking",
    "tensor as_tensor": "data",
    "asarray": "obj",
    "from_numpy": "ndarray",
    "new new_tensor": "input data",
    "einsum": "equation tensors",
    "div.scalar_numerator": "input other",
    "unique": "input sorted return_inverse return_counts dim",
    "unique_consecutive": "input return_inverse return_counts dim",
    "max_pool1d max_pool2d max_pool3d": (
        "input kernel_size stride padding dilation ceil_mode return_indices"
    ),
    "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d": (
        "input output_size return_indices"
    ),
}
PARAMS = {name: params for names, params in _PARAMS.items() for name in names.split()}
