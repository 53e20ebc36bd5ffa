"""What the probed tables do not say about an op, and a proof has to know."""

MAY_RETURN_INPUT = frozenset(
    {"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"}
    | {"bfloat16", "bool", "byte", "char", "double", "half", "int", "long", "short"}
    | {"cartesian_prod", "einsum", "from_numpy", "new"}
)
"""The ops whose result the tables call new, though for some arguments it is the input or a view."""

LAYERS_MAY_RETURN_INPUT = frozenset({"AlphaDropout", "FeatureAlphaDropout"})
"""The layers that may return their input or a view of it, and that the table links to no op."""

MAY_WRITE_INPUT = frozenset({"batch_norm", "instance_norm", "embedding", "embedding_bag"})
"""The ops that may write to an input: they update running statistics, or renormalise a weight."""

KEEPS_ORDER = frozenset({"detach", "flatten", "reshape", "squeeze", "unsqueeze", "view", "view_as"})
"""Views that are contiguous if their base is."""

KEEPS_DTYPE_UNDER_AUTOCAST = frozenset(
    {"abs", "add", "celu", "clamp", "clamp_max", "clamp_min", "clip", "div", "dropout"}
    | {"dropout1d", "dropout2d", "dropout3d", "elu", "hardsigmoid", "hardswish", "hardtanh"}
    | {"leaky_relu", "masked_fill", "mish", "mul", "neg", "relu", "relu6", "selu", "sigmoid"}
    | {"silu", "sqrt", "sub", "tanh", "threshold"}
)
"""The ops that autocast has no rule for. It casts others, but never their in-place forms."""

KEEPS_DTYPE = frozenset(
    {"clone", "contiguous", "dropout", "elu", "flatten", "gelu", "leaky_relu", "permute", "relu"}
    | {"reshape", "sigmoid", "silu", "squeeze", "tanh", "transpose", "unsqueeze"}
    | {"BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "Dropout", "Dropout2d", "ELU", "GELU"}
    | {"Identity", "LeakyReLU", "ReLU", "ReLU6", "SiLU", "Sigmoid", "Tanh"}
)
"""Ops and layers that give a floating-point input's dtype to their result, under autocast too."""
OPS_OF_ONE_DTYPE = frozenset({"bmm", "matmul", "mm"})
"""The ops that, without autocast, refuse two operands of different dtypes."""
LAYERS_OF_ONE_DTYPE = frozenset(
    {"Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"}
    | {"Linear"}
)
"""The layers that refuse an input of another dtype than their weights', except under autocast."""

KEEPS_STRIDES = (KEEPS_DTYPE_UNDER_AUTOCAST - {"masked_fill"}) | frozenset(
    {"addcdiv", "addcmul", "bitwise_and", "bitwise_or", "bitwise_xor", "exp", "floor_divide"}
    | {"lerp", "log", "pow", "reciprocal", "remainder", "rsqrt", "square"}
)
"""The ops whose result has its dimensions in memory in the order of the first operand's."""

TAKES_FIRST_DTYPE = frozenset(
    {"index_add", "index_copy", "index_fill", "masked_fill", "masked_scatter", "scatter"}
    | {"scatter_add"}
)
"""The ops whose result has the first operand's dtype, whatever the other operands are."""

OPERATORS = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "div",
    "Pow": "pow",
    "Mod": "remainder",
}
OPERATORS |= {"FloorDiv": "floor_divide", "BitAnd": "bitwise_and", "BitOr": "bitwise_or"}
OPERATORS |= {"BitXor": "bitwise_xor"}
"""The op behind each of Python's augmented assignments."""

METADATA = frozenset(
    {
        "device",
        "dim",
        "dtype",
        "is_cuda",
        "ndim",
        "ndimension",
        "nelement",
        "numel",
        "shape",
        "size",
    }
)
"""Attributes and methods that say the same of a tensor and of its copy."""
VIEW_ATTRIBUTES = frozenset({"T", "mT", "H", "mH", "real", "imag", "data"})
SHARED_WITH_NUMPY = frozenset(
    {"all", "any", "argmax", "argmin", "argsort", "clip", "cumsum", "dot", "flatten", "max", "mean"}
    | {"min", "nonzero", "prod", "ravel", "repeat", "reshape", "round", "split", "squeeze", "std"}
    | {"sum", "swapaxes", "take", "transpose", "var"}
)
"""Methods that arrays or strings have too, and that do not show their receiver to be a tensor."""

TENSOR_HOOKS = (
    *("register_hook", "register_multi_grad_hook", "register_post_accumulate_grad_hook"),
    "retain_grad",
)
"""The methods that watch the gradient of one tensor, and so tell it from a copy."""
