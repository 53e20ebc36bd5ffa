"""What stands in for a package that is not installed, held to the verdicts of the real one."""

import re
from importlib.util import find_spec

import pytest

from autofix.engine.fixpoint import Options, repair

RAISES, RUNS = "raises", "runs"
REFUSALS = "inplace operation|in-place operation|modified inplace|a second time"
START = """\
import torch
from torch import nn
stem = nn.Conv2d(3, 3, 1)
image = stem(torch.randn(2, 3, 64, 64))
embed = nn.Linear(4, 4)
x = embed(torch.randn(2, 5, 4))
ids = torch.randint(9, (2, 5))
"""
END = "\nh.sum().backward()\n"
SIZES = """
sizes = dict(vocab_size=9, hidden_size=4, intermediate_size=4, num_hidden_layers=2)
sizes.update(num_attention_heads=2, num_key_value_heads=2)
"""
LLAMA = "model = hf.LlamaForCausalLM(hf.LlamaConfig(**sizes))\n"
BERT = "model = hf.BertModel(hf.BertConfig(**sizes))\n"
GPT2 = "model = hf.GPT2LMHeadModel(hf.GPT2Config(**sizes))\n"
EMBED = "e = model.get_input_embeddings()(ids); e[:, 0] = x[:, 0]; h = model(inputs_embeds=e)[0]"
LORA = "model = peft.get_peft_model(model, peft.LoraConfig(target_modules=['q_proj']))\n"
SEGMENTS = """\
past, optimizer = None, torch.optim.SGD(model.parameters())
for _ in range(2):
    out = model(ids, labels=ids, past_key_values=past, use_cache={})
    out.loss.backward()
    past = out.past_key_values
    {}
h = x"""
DETACH = "for e in past.layers: e.keys, e.values = e.keys.detach(), e.values.detach()"
SILENCE = """
def silence(module, args):
    args[0][..., :2] = 0
model.model.layers[1].self_attn.o_proj.register_forward_pre_hook(silence)
h = model(ids).logits"""
STEER = """\
def steer(module, args, output):
    output[0][..., :2] += x[0, 0, :2]
for layer in model.model.layers:
    for part in (layer, layer.self_attn, layer.mlp):
        part.register_forward_hook(steer)
h = model(ids).logits"""
SWAPPED = """\
f, h = models.alexnet().features, 0
for name, layer in f.named_children():
    if isinstance(layer, nn.ReLU):
        {}
for layer in f.children():
    image = layer(image)
    h = h + image.pow(2).sum()"""
HIDDEN = "h = {}(3, 3, 1, **eval('dict({})'))(image); h += 1"
MESSAGES = """\
class Layer(MessagePassing):
    def forward(self, x, edges):
        return self.propagate(edges, x=x)
    def message(self, x_i, x_j):
        {}
        return x_j
h = Layer(aggr={!r})(x[0], torch.randint(5, (2, 7)))
"""
DECORATED = """\
class Head(BaseModule):
    def __init__(self):
        super().__init__(init_cfg=None)
        self.fp16_enabled = False
        self.conv = ConvModule(3, 4, 1, act_cfg={})
    @{}()
    def forward(self, x):
        y = self.conv(x)
        y += 1
        return y
h = Head()(image)"""

# Each module that a group needs, its imports, and programs that leave a tensor in `h`.
CASES = {
    ("torchvision", "from torchvision import models, ops"): [
        (RAISES, "h = models.resnet.BasicBlock(3, 3)(image); h += 1"),
        (RAISES, "y = image.repeat(1, 4, 1, 1); h = models.resnet.Bottleneck(12, 3)(y); y += 1"),
        (RUNS, "h = models.resnet.BasicBlock(3, 3)(image.sigmoid()) + 1; h += 1"),
        (RAISES, "n = models.resnet18(); h = n.layer1(n.conv1(image)); h += 1"),
        (RAISES, "n = models.resnet18(); h = n.relu(image.tanh())"),
        (RAISES, "n = models.resnet50(); h = nn.Sequential(*[*n.children()][:-2])(image); h *= 2"),
        (RUNS, "n = models.resnet18(); h = nn.Sequential(*[*n.children()][:-1])(image); h *= 2"),
        (RUNS, "h = models.resnet18(num_classes=4)(image); h += 1"),
        (RAISES, "n = models.resnet18(); n.fc = nn.Tanh(); h = n(image); h += 1"),
        (
            RUNS,
            "n = models.resnet18().requires_grad_(False)\n"
            "h = n.layer1(n.conv1(image.detach())); h += image.sum()",
        ),
        (RAISES, "f = models.vgg11().features; y = f[:4](image); h = y.pow(2).sum() + f[4:6](y)"),
        (RUNS, "f = models.vgg11().features; y = f[:5](image); h = y.pow(2).sum() + f[5:7](y)"),
        (RAISES, "h = models.vgg16_bn().features[:6](image); h -= 1"),
        (RAISES, "h = models.alexnet().features[:5](image); h += 1"),
        (RUNS, "h = models.alexnet().features(image); h += 1"),
        (RAISES, SWAPPED.format("pass")),
        (RAISES, SWAPPED.format("setattr(f, name, nn.ReLU(inplace=True))")),
        (RUNS, SWAPPED.format("layer.inplace = False")),
        (RUNS, SWAPPED.format("setattr(f, name, nn.ReLU())")),
        (RUNS, SWAPPED.format("f.add_module(name, nn.ReLU())")),
        (RUNS, SWAPPED.format("f._modules[name] = nn.ReLU()")),
        (RAISES, "h = ops.Conv2dNormActivation(3, 3)(image); h += image"),
        (RUNS, "h = ops.Conv2dNormActivation(3, 3, activation_layer=None)(image); h += image"),
        (RUNS, "h = ops.Conv2dNormActivation(3, 3, activation_layer=nn.SiLU)(image); h += image"),
        (RUNS, HIDDEN.format("ops.Conv2dNormActivation", "activation_layer=None")),
        (RUNS, "h = ops.MLP(4, [8, 4])(x); h += x"),
        (RAISES, "h = ops.MLP(4, [8, 4])(x); x += 1"),
        (RAISES, "h = ops.MLP(4, [8, 4], inplace=True, dropout=0.1)(x)"),
        (RUNS, "h = ops.MLP(4, [8, 4], inplace=True)(x)"),
        (RUNS, "h = ops.SqueezeExcitation(3, 2)(image); h += image"),
        (RAISES, "image += ops.SqueezeExcitation(3, 2)(image); h = image"),
        (RAISES, "h = ops.StochasticDepth(0.0, 'row')(x.relu()); h += x"),
        (RUNS, "h = ops.StochasticDepth(0.2, 'row')(x.relu()); h += x"),
        (RAISES, "h = ops.stochastic_depth(x.relu(), 0.2, 'row', training=False); h += x"),
    ],
    ("timm", "from timm import layers\nfrom timm.models import vision_transformer as vit"): [
        (RAISES, "h = layers.DropPath(0.0)(x.relu()); h += x"),
        (RUNS, "h = layers.DropPath(0.1)(x.relu()); h += x"),
        (RAISES, "h = layers.DropPath(0.1).eval()(x.relu()); h += x"),
        (RUNS, "h = layers.Mlp(4, 8)(x); h += x"),
        (RAISES, "x += layers.Mlp(4, 8)(x); h = x"),
        (RUNS, "h = layers.PatchEmbed(64, 16, 3, 4)(image); h += 1"),
        (RAISES, "h = layers.PatchEmbed(layers.to_2tuple(64), 16, 3, 4)(image); image *= 2"),
        (RAISES, "h = layers.ConvNormAct(3, 3, 3)(image); h += image"),
        (RAISES, "h = layers.ConvBnAct(3, 3, act_layer=nn.LeakyReLU)(image); h += image"),
        (RUNS, "h = layers.ConvNormAct(3, 3, apply_act=False)(image); h += image"),
        (RUNS, "h = layers.ConvNormAct(3, 3, apply_norm=False)(image); h += image"),
        (RUNS, "h = layers.ConvNormAct(3, 3, act_layer='silu')(image); h += image"),
        (RUNS, "h = layers.ConvNormAct(3, 3, act_layer=nn.GELU)(image); h += image"),
        (RUNS, HIDDEN.format("layers.ConvNormAct", "apply_act=False")),
        (RUNS, "h = vit.Attention(4, 2)(x); h += x"),
        (RAISES, "x += vit.Attention(4, 2)(x); h = x"),
        (RUNS, "h = vit.Block(4, 2)(x); h += x"),
        (RAISES, "h = vit.Block(4, 2)(x); x[:, 0] = 0"),
        (RUNS, "b = vit.Block(4, 2); layers.trunc_normal_(b.mlp.fc1.weight); h = b(x); h += 1"),
    ],
    ("mmcv.cnn", "from mmcv import cnn\nfrom mmcv.cnn import ConvModule"): [
        (RAISES, "h = ConvModule(3, 3, 1)(image); h += image"),
        (RAISES, "h = ConvModule(3, 3, 1, norm_cfg=dict(type='BN'), inplace=False)(image); h += 1"),
        (RUNS, "h = ConvModule(3, 3, 1, norm_cfg=dict(type='BN'), act_cfg=None)(image); h += 1"),
        (RUNS, "h = ConvModule(3, 3, 1)(image, activate=False); h += 1"),
        (RUNS, "h = ConvModule(3, 3, 1, act_cfg=dict(type='GELU'))(image); h += 1"),
        (RUNS, "h = ConvModule(3, 3, 1, act_cfg=dict(type='Swish'))(image); h += 1"),
        (RUNS, "h = ConvModule(3, 3, 1, act_cfg=eval('None'))(image); h += 1"),
        (RUNS, HIDDEN.format("ConvModule", "act_cfg=None")),
        (RAISES, "h = ConvModule(3, 3, 1, act_cfg=dict(type='LeakyReLU'))(image); h += 1"),
        (RUNS, "h = ConvModule(3, 3, 1, act_cfg={'type': 'ELU'}, inplace=False)(image); h += 1"),
        (RAISES, "h = ConvModule(3, 3, 1, order=('act', 'conv', 'norm'))(image.tanh())"),
        (RUNS, "h = ConvModule(3, 3, 1, order=('act', 'conv', 'norm'))(image); h += 1"),
        (RAISES, "h = cnn.DepthwiseSeparableConvModule(3, 3, 1)(image); h += 1"),
        (RUNS, "h = cnn.DepthwiseSeparableConvModule(3, 3, 1, pw_act_cfg=None)(image); h += 1"),
        (RAISES, "h = cnn.build_activation_layer(dict(type='Sigmoid'))(x); h *= 2"),
        (RAISES, "h = cnn.build_activation_layer(dict(type='ReLU', inplace=True))(x.exp())"),
        (RUNS, "h = cnn.build_activation_layer(dict(type='ReLU'))(x.exp())"),
        (RAISES, "x += cnn.build_norm_layer(dict(type='LN'), 4)[1](x); h = x"),
        (RUNS, "h = cnn.build_norm_layer(dict(type='GN', num_groups=1), 3)[1](image); h += 1"),
        (RAISES, "image += cnn.build_conv_layer(None, 3, 3, 1)(image); h = image"),
        (RUNS, "h = cnn.build_conv_layer(dict(type='Conv2d'), 3, 3, 1)(image); h += image"),
    ],
    ("mmengine", "from mmengine.model import ModuleList, Sequential"): [
        (RAISES, "h = Sequential(nn.Linear(4, 4), nn.Tanh())(x); h += x"),
        (RUNS, "h = Sequential(nn.Tanh(), nn.Linear(4, 4))(x); h += x"),
        (RAISES, "parts = ModuleList(); parts.append(nn.Tanh()); h = parts[0](x); h += x"),
    ],
    (
        "mmcv.runner",
        "from mmcv.cnn import ConvModule\n"
        "from mmcv.runner import BaseModule, Sequential, auto_fp16, force_fp32",
    ): [
        (RAISES, "h = Sequential(nn.Linear(4, 4), nn.Tanh())(x); h += x"),
        (RAISES, DECORATED.format("dict(type='ReLU')", "auto_fp16")),
        (RAISES, DECORATED.format("dict(type='ReLU')", "force_fp32")),
        (RUNS, DECORATED.format("None", "auto_fp16")),
    ],
    ("transformers", "import transformers as hf" + SIZES): [
        (RAISES, BERT + "h = model(ids).pooler_output; h += 1"),
        (RAISES, BERT + "_, h = model(ids, return_dict=False); h += 1"),
        (RUNS, BERT + "h = model(ids).last_hidden_state; h += 1"),
        (RAISES, BERT + "out = model(ids); out[0][:, 0] = 0; h = out[1]"),
        (RUNS, BERT + "h = model(ids, output_hidden_states=True)[-1][-1]; h += 1"),
        (RUNS, BERT + "h = model.requires_grad_(False)(ids).pooler_output; h += x[:, 0]"),
        (RAISES, "h = hf.AutoModel.from_config(hf.RobertaConfig(**sizes))(ids)[1]; h *= 2"),
        (RAISES, "h = hf.AlbertModel(hf.AlbertConfig(**sizes))(ids).pooler_output; h *= 2"),
        (RAISES, "h = hf.XLMRobertaModel(hf.XLMRobertaConfig(**sizes))(ids)[1]; h *= 2"),
        (RAISES, "h = hf.MPNetModel(hf.MPNetConfig(**sizes))(ids).pooler_output; h *= 2"),
        (RAISES, "h = hf.ViTModel(hf.ViTConfig(image_size=64, **sizes))(image)[1]; h *= 2"),
        (RUNS, "h = hf.CLIPTextModel(hf.CLIPTextConfig(**sizes))(ids).pooler_output; h *= 2"),
        (RUNS, LLAMA + "out = model(ids, labels=ids); h = out.loss; h /= 2; out.logits[0] = 0"),
        (RUNS, LLAMA + "model.enable_input_require_grads()\n" + EMBED),
        (RUNS, LLAMA + "model.requires_grad_(False)\n" + EMBED),
        (RAISES, LLAMA + "model.requires_grad_(False).enable_input_require_grads()\n" + EMBED),
        (RAISES, GPT2 + "model.requires_grad_(False).gradient_checkpointing_enable()\n" + EMBED),
        (RAISES, BERT + "model.requires_grad_(False).enable_input_require_grads()\n" + EMBED),
        (
            RUNS,
            GPT2 + "model.transformer.wte.requires_grad_(False)\n"
            "h = model.get_input_embeddings()(ids); h += 1; h.numpy(); h = x",
        ),
        (RAISES, LLAMA + SEGMENTS.format(True, "")),
        (RAISES, GPT2 + SEGMENTS.format(True, "")),
        (RUNS, LLAMA + SEGMENTS.format(True, DETACH)),
        (RUNS, LLAMA + SEGMENTS.format(False, "")),
        (RUNS, LLAMA + "model.gradient_checkpointing_enable()\n" + SEGMENTS.format(None, "")),
        (RAISES, LLAMA + SILENCE),
        (RAISES, LLAMA.replace("Llama", "Mistral") + SILENCE),
        (RAISES, LLAMA.replace("Llama", "Qwen3") + SILENCE),
        (RAISES, "model = hf.AutoModelForCausalLM.from_config(hf.Qwen2Config(**sizes))" + SILENCE),
        (RUNS, LLAMA.replace("**sizes", "attn_implementation='eager', **sizes") + SILENCE),
        (RUNS, LLAMA + STEER),
    ],
    ("peft", "import peft\nimport transformers as hf" + SIZES + LLAMA): [
        (RUNS, LORA + EMBED),
        (RAISES, "model.enable_input_require_grads()\n" + LORA + EMBED),
        (RAISES, "model.gradient_checkpointing_enable()\n" + LORA + EMBED),
        (
            RUNS,
            "model.enable_input_require_grads()\n"
            + LORA.replace("target_", "modules_to_save=['embed_tokens'], target_")
            + EMBED,
        ),
        (RUNS, "model = peft.prepare_model_for_kbit_training(model)\n" + LORA + EMBED),
        (
            RAISES,
            "model.is_loaded_in_4bit = True\n"
            "model = peft.prepare_model_for_kbit_training(model)\n" + LORA + EMBED,
        ),
        (RAISES, LORA + SEGMENTS.format(True, "")),
    ],
    ("torch_geometric", "from torch_geometric.nn import MessagePassing"): [
        (RAISES, MESSAGES.format("x_j *= (x_i * x_j).sigmoid()", "add")),
        (RUNS, MESSAGES.format("x_j *= 2", "add")),
        (RUNS, MESSAGES.format("pass", "mean") + "h += 1"),
        (RAISES, MESSAGES.format("pass", "max") + "h += 1"),
    ],
}
each_case = pytest.mark.parametrize(
    ("module", "program", "verdict"),
    [
        pytest.param(module, f"{START}{imports}\n{code}{END}", verdict, id=f"{module}-{number}")
        for (module, imports), cases in CASES.items()
        for number, (verdict, code) in enumerate(cases)
    ],
)


@each_case
def test_autofix_without_the_package(module, program, verdict):
    found = []
    # A finding that is not wanted costs no search for a fix.
    repair({"main.py": program}, ["main.py"], Options(wanted=found.append, debug=True))
    assert (RAISES if found else RUNS) == verdict


@each_case
def test_torch_with_the_package(module, program, verdict):
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        pytest.skip(f"{module} is not installed")
    try:
        exec(program, {"__name__": __name__})
    except RuntimeError as error:
        if verdict == RUNS or not re.search(REFUSALS, str(error)):
            raise
    else:
        assert verdict == RUNS
