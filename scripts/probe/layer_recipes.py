"""How to build and call each layer: constructor arguments, then forward arguments."""

from torch import nn

from .samples import (
    CTC,
    IM,
    IMAGES,
    IV,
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
    unpooling,
)

# The first case of a layer keeps the default options: it names the weights and buffers.
Case = tuple[Sample, Sample]
Recipes = list[tuple[str, list[Case]]]

SEQUENCE, STATE = floats(3, 2, 4), floats(1, 2, 4)

_RECIPES: Recipes = [
    (
        """Identity ReLU ReLU6 LeakyReLU PReLU ELU SELU CELU SiLU GELU Mish GLU Sigmoid Tanh
        Hardtanh Hardswish Hardsigmoid Hardshrink Softshrink Tanhshrink Softplus Softsign
        LogSigmoid Dropout AlphaDropout FeatureAlphaDropout""",
        [((), (M,)), ((), (X2,))],
    ),
    ("RReLU", [((), (SIGNS,))]),
    ("Softmax LogSoftmax Softmin", [((1,), (M,))]),
    ("Softmax2d Flatten", [((), (X2,))]),
    ("Threshold", [((0.5, 0.0), (M,))]),
    ("Unflatten", [((1, (2, 2)), (M,))]),
    ("Linear", [((4, 4), (M,)), ((4, 4), (B,))]),
    ("LazyLinear LayerNorm RMSNorm", [((4,), (M,)), ((4,), (B,))]),
    ("Bilinear", [((4, 4, 4), (M, M))]),
    ("Embedding EmbeddingBag", [((4, 4), (IM,))]),
    ("SyncBatchNorm", [((4,), (X2,))]),
    ("GroupNorm", [((2, 4), (X2,))]),
    (
        "LocalResponseNorm CrossMapLRN2d PixelShuffle PixelUnshuffle ChannelShuffle Unfold",
        [((2,), (X2,))],
    ),
    ("Fold", [(((3, 3), 2), (floats(2, 4, 4),))]),
    ("Upsample", [((8,), (X2,)), ((8, None, "bilinear"), (X2,)), ((8,), (X1,))]),
    ("UpsamplingNearest2d UpsamplingBilinear2d", [((8,), (X2,))]),
    ("FractionalMaxPool2d", [((2, 3), (X2,))]),
    ("FractionalMaxPool3d", [((2, 3), (X3,))]),
    ("RNN GRU", [((4, 4), (SEQUENCE, STATE)), ((4, 4), (SEQUENCE,))]),
    ("LSTM", [((4, 4), (SEQUENCE, (STATE, STATE))), ((4, 4), (SEQUENCE,))]),
    ("RNNCell GRUCell", [((4, 4), (M, M)), ((4, 4), (M,))]),
    ("LSTMCell", [((4, 4), (M, (M, M))), ((4, 4), (M,))]),
    ("MultiheadAttention", [((4, 2), (SEQUENCE, SEQUENCE, SEQUENCE))]),
    ("TransformerEncoderLayer", [((4, 2, 8), (SEQUENCE,))]),
    ("TransformerDecoderLayer", [((4, 2, 8), (SEQUENCE, SEQUENCE))]),
    # One layer a stack: further layers would only repeat the names.
    ("Transformer", [((4, 2, 1, 1, 8), (SEQUENCE, SEQUENCE))]),
    (
        "TransformerEncoder",
        [((Fresh(lambda: nn.TransformerEncoderLayer(4, 2, 8)), 1), (SEQUENCE,))],
    ),
    (
        "TransformerDecoder",
        [((Fresh(lambda: nn.TransformerDecoderLayer(4, 2, 8)), 1), (SEQUENCE, SEQUENCE))],
    ),
    (
        """MSELoss L1Loss SmoothL1Loss HuberLoss KLDivLoss BCELoss BCEWithLogitsLoss PoissonNLLLoss
        SoftMarginLoss HingeEmbeddingLoss MultiLabelSoftMarginLoss CosineSimilarity
        PairwiseDistance""",
        [((), (M, M))],
    ),
    ("CrossEntropyLoss NLLLoss NLLLoss2d MultiMarginLoss", [((), (M, IV))]),
    ("MultiLabelMarginLoss", [((), (M, IM))]),
    ("MarginRankingLoss", [((), (V, V, SIGNS))]),
    ("CosineEmbeddingLoss", [((), (M, M, SIGNS))]),
    ("TripletMarginLoss TripletMarginWithDistanceLoss GaussianNLLLoss", [((), (M, M, M))]),
    ("LinearCrossEntropyLoss", [((4, 4), (M, IV))]),
    ("CTCLoss", [((), CTC)]),
    ("AdaptiveLogSoftmaxWithLoss", [((4, 4, [2]), (M, IV))]),
]


def _spatial(rank: int) -> Recipes:
    image = (IMAGES[rank],)
    recipes: Recipes = [
        ("Conv# ConvTranspose#", [((4, 4, 3), image)]),
        ("LazyConv# LazyConvTranspose#", [((4, 3), image)]),
        ("BatchNorm#", [((4,), image)]),
        ("InstanceNorm#", [((4,), image), ((4, 1e-5, 0.1, True), image)]),
        ("LazyBatchNorm# LazyInstanceNorm# Dropout#", [((), image)]),
        ("MaxPool# AvgPool#", [((2,), image)]),
        ("AdaptiveAvgPool# AdaptiveMaxPool#", [((1,), image), ((2,), image)]),
        ("LPPool#", [((2, 2), image)]),
        ("MaxUnpool#", [((2,), unpooling(rank))]),
        ("ZeroPad# ReflectionPad# ReplicationPad# CircularPad#", [((1,), image)]),
        ("ConstantPad#", [((1, 0.5), image)]),
    ]
    return [(names.replace("#", f"{rank}d"), cases) for names, cases in recipes]


_RECIPES += [recipe for rank in IMAGES for recipe in _spatial(rank)]
LAYERS = {name: cases for names, cases in _RECIPES for name in names.split()}
