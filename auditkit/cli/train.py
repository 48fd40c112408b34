"""`train`, `card`, and a command for each paper's experiment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Argument, Option, echo

from auditkit.cli.options import Page
from auditkit.cli.outputs import Outputs, check_outputs
from auditkit.core.errors import InputError

if TYPE_CHECKING:
    from auditkit.datasets import Dataset
    from auditkit_models import Recipe
    from auditkit_models.experiments import Experiment

Data: TypeAlias = Annotated[list[Path], Argument(help="Datasets: folders or tables, or one audit.toml.")]
Report: TypeAlias = Annotated[Path, Option("--output", "-o", metavar="FILE", help="Save the report here.")]
Epochs: TypeAlias = Annotated[int | None, Option(min=1, help="In place of the recipe's.")]
Seed: TypeAlias = Annotated[int, Option(min=0, help="Decides the split, the first weights and every draw.")]
Device: TypeAlias = Annotated[str | None, Option(help="cpu or cuda; by default, a GPU if there is one.")]
Paper: TypeAlias = Annotated[bool, Option("--paper", help="The paper's sizes and recipe, not the slim ones.")]
Backbone: TypeAlias = Annotated[str | None, Option(help="A timm name, for the recipes with a backbone.")]
Weights: TypeAlias = Annotated[Path | None, Option(metavar="FILE", help="VGG-Face's state dict.")]
MinImages: TypeAlias = Annotated[int, Option(min=1, help="Keep the people with this many images or more.")]


def train(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="[RECIPE] DATA...",
            help="A recipe such as eyes-cnn, unless --from is given; then folders or tables, or one audit.toml.",
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .safetensors file to write.")],
    start: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Fine-tune this bundled model or trained file.")
    ] = None,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="Its audit: weight the weak regions, and add the harmful corruptions."),
    ] = None,
    epochs: Epochs = None,
    batch_size: Annotated[int | None, Option(help="In place of the recipe's.")] = None,
    learning_rate: Annotated[float | None, Option(help="In place of the recipe's.")] = None,
    size: Annotated[int | None, Option(help="The input's side in pixels.")] = None,
    crop: Annotated[
        str | None, Option(help="none, box, or a keypoint model to align the faces with.")
    ] = None,
    attack: Annotated[str | None, Option(help="Train under this attack, such as PGD.")] = None,
    budget: Annotated[float | None, Option(help="Its budget, in pixels from 0 to 1.")] = None,
    backbone: Backbone = None,
    backbone_weights: Weights = None,
    min_images: MinImages = 1,
    fold: Annotated[int, Option(min=0, max=4, help="Which fifth of the people to hold out.")] = 0,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Train or fine-tune a reference network, and test it on a held-out fifth. Repeat the command to resume."""
    if output.suffix != ".safetensors":
        raise InputError(f"Found the output {output}; give a name that ends in .safetensors.")
    if report and not start:
        raise InputError("--report guides fine-tuning; name the model that it audited with --from.")
    if start and (backbone or backbone_weights):
        raise InputError(f"{start} keeps its own backbone; leave out --backbone and --backbone-weights.")
    check_outputs([output], [*inputs, backbone_weights, crop, start, report])
    from auditkit.report import load_report
    from auditkit_models import RECIPES, card, load, split, training
    from auditkit_models.cards import audited, comparison

    before = load(start) if start else None
    if before is None or (inputs[0] in RECIPES and not Path(inputs[0]).exists()):
        recipe, data = training.find_recipe(inputs[0]), list(map(Path, inputs[1:]))
    else:
        recipe, data = training.fine_tuning_recipe(before), list(map(Path, inputs))
    if not data:
        raise InputError(
            f"Found no data after the recipe {inputs[0]}; give a folder, a table or an audit.toml."
        )
    changes = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate, "size": size}
    chosen = _recipe(recipe, backbone, backbone_weights, crop=crop, attack=attack, budget=budget, **changes)
    datasets, checkpoint = _datasets(data, min_images), output.with_suffix(".resume")
    training_data, held_out = split(chosen, datasets, fold, seed)

    def progress(epoch: int, loss: float) -> None:
        echo(f"Epoch {epoch} of {chosen.epochs}: loss {loss:.4g}", err=True)

    options: dict[str, Any] = {"name": output.stem, "seed": seed, "device": device}
    options |= {"checkpoint": checkpoint, "progress": progress}
    if before:
        found = load_report(report) if report else None
        model = training.fine_tune(before, training_data, report=found, recipe=chosen, **options)
    else:
        model = training.train(chosen, training_data, **options)
    model.save(output)  # before the audit, which may still refuse the held-out data
    checkpoint.unlink(missing_ok=True)
    model = audited(model, held_out, training.describe_split(chosen, datasets, fold, seed), device=device)
    model.save(output)
    echo(card(model))
    if before:
        echo(comparison(before, model, held_out, device))
    echo(f'Wrote {output}. In audit.toml, under [model]: bundled = "{output.as_posix()}"')


def card(model: Annotated[str | None, Argument(help="A bundled name or a trained file.")] = None) -> None:
    """Print a model's card, or list the bundled models."""
    import auditkit_models

    echo(auditkit_models.card(model) if model else "\n".join(auditkit_models.names()))


def ngxande(
    data: Data,
    output: Report,
    test: Annotated[list[Path] | None, Option(help="A dataset only to test on; may be repeated.")] = None,
    recipe: Annotated[str, Option(help="Any drowsiness recipe.")] = "drowsiness-resnet-paper",
    backbone: Backbone = None,
    backbone_weights: Weights = None,
    html: Page = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Ngxande's experiment: train a drowsiness model on each dataset, and test it on all."""
    outputs = _outputs(output, html, [*data, *(test or []), backbone_weights])
    from auditkit_models import experiments, training

    chosen = _recipe(training.find_recipe(recipe), backbone, backbone_weights)
    _run(experiments.ngxande(chosen, _datasets(data), _datasets(test or []), seed), outputs, epochs, device)


def hollosi(
    data: Data,
    output: Report,
    in_training: Annotated[
        bool, Option("--in-training", help="Make Tables 3 and 4: train each network under each attack.")
    ] = False,
    bundled: Annotated[
        bool, Option("--bundled", help="Attack the bundled weights, and train nothing.")
    ] = False,
    paper: Paper = False,
    html: Page = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Hollósi's experiment: four keypoint networks under seven attacks."""
    outputs = _outputs(output, html, data)
    from auditkit_models import experiments

    if bundled and (in_training or paper or epochs):
        raise InputError("--bundled trains nothing; leave out --in-training, --paper and --epochs.")
    plan = experiments.hollosi_tables if in_training else partial(experiments.hollosi, bundled=bundled)
    _run(plan(_datasets(data), paper=paper, seed=seed), outputs, epochs, device)


def haq(
    data: Annotated[Path, Argument(help="A dataset of identities.")],
    output: Report,
    by: Annotated[str | None, Option(help="An attribute to tabulate, such as pan or azimuth.")] = None,
    hold_out: Annotated[
        str | None, Option(metavar="ATTRIBUTE=VALUE", help="Test on these images, not on a fifth of all.")
    ] = None,
    align: Annotated[
        str, Option(help="The keypoint model that aligns the faces, or none.")
    ] = "landmarks5-cnn",
    centre: Annotated[
        float,
        Option(min=0.1, max=1, help="Without face boxes, the share of the image that plain CapsNet sees."),
    ] = 1.0,
    min_images: MinImages = 1,
    paper: Paper = False,
    html: Page = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Haq's experiment: CapsNet-FR and its baselines under resolution, occlusion, lighting, rotation and blur."""
    outputs = _outputs(output, html, [data])
    from auditkit_models import experiments

    settings = {
        "by": by,
        "hold_out": hold_out,
        "align": align,
        "centre": centre,
        "paper": paper,
        "seed": seed,
    }
    name, dataset = next(iter(_datasets([data], min_images).items()))
    _run(experiments.haq(name, dataset, device=device, **settings), outputs, epochs, device)  # type: ignore[arg-type]


def _recipe(recipe: "Recipe", backbone: str | None, weights: Path | None, **changes: Any) -> "Recipe":
    if backbone and "backbone" not in recipe.options:
        raise InputError("This recipe has no backbone; leave out --backbone.")
    changes |= {"backbone_weights": weights and str(weights)}
    given: dict[str, Any] = {
        key: None if value == "none" else value for key, value in changes.items() if value is not None
    }
    return replace(recipe.with_options(backbone=backbone) if backbone else recipe, **given)


def _datasets(paths: Sequence[Path], min_images: int = 1) -> "dict[str, Dataset]":
    from auditkit.cli.build import datasets_of
    from auditkit.cli.config import read_config
    from auditkit.datasets import load_dataset
    from auditkit.datasets.dataset import numbered

    if len(paths) == 1 and paths[0].suffix == ".toml":
        config = read_config(paths[0])
        datasets = datasets_of(config, "train") or datasets_of(config, "datasets")
        if not datasets:
            raise InputError(f"{paths[0]} names no dataset; add one, as [train.NAME] with its path.")
    else:
        names = numbered([path.resolve().stem for path in paths]).tolist()
        datasets = {name: load_dataset(path) for name, path in zip(names, paths, strict=True)}
    return {name: data.filter(min_images=min_images) for name, data in datasets.items()}


def _outputs(report: Path, html: Path | None, inputs: Sequence[Path | None]) -> Outputs:
    outputs = Outputs(report, html)
    outputs.check(inputs, gated=False)
    return outputs


def _run(experiment: "Experiment", outputs: Outputs, epochs: int | None, device: str | None) -> None:
    folder = Path(f"{outputs.report}.trials")
    experiment = experiment.shortened(epochs) if epochs else experiment
    report = experiment.run(
        folder, device, lambda trial: echo(f"Training and auditing: {trial.name}", err=True)
    )
    outputs.write(report, None)
    if epochs:
        echo(f"Scaled down: every network was trained for {epochs} epochs.\n")
    for title, table in experiment.tables(report).items():
        echo(f"{title}\n{table.to_string()}\n")
    echo(f"Wrote {' and '.join(map(str, outputs.paths.values()))}.")


COMMANDS = [train, card, ngxande, hollosi, haq]
