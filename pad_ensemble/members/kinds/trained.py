"""A network that was trained here, on the train splits of some sources."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pad_ensemble.core.progress import duration
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.inference.quality import limits_of
from pad_ensemble.members.member import Member, stored_recipe
from pad_ensemble.recipes.member import MemberRecipe
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Training

if TYPE_CHECKING:
    import torch

    from pad_ensemble.inference.scoring import Scorer
    from pad_ensemble.nn.classifier import Classifier


class Trained(Member):
    made_by = "train-member"

    kind: str = "trained"
    training: Training

    def facts(self) -> MemberFacts:
        training = self.training
        # The margin that train could supply may be less than the recipe asked for.
        views = self.recipe.views.model_copy(update={"margin": training.margin})
        return MemberFacts(
            name=self.name,
            views=views,
            levels=training.levels,
            flops_per_view=training.flops_per_view,
            on_boxes=training.on_boxes,
            limits=limits_of(training.quality, sees_colour="rgb" in views.planes, sees_patches=views.kind == "patch"),
        )

    def scorers(self, workspace: Workspace, device: torch.device) -> list[Scorer]:
        from pad_ensemble.training.classifiers import scorer_of

        return [scorer_of(self.network(workspace), self.facts().views, device)]

    def graphs(self, workspace: Workspace) -> list[bytes]:
        from pad_ensemble.exporting.graphs import to_onnx

        return [to_onnx(self.name, self.network(workspace), self.facts().views)]

    def network(self, workspace: Workspace) -> torch.nn.Module:
        """From raw views to logits of attack."""
        return self._built(workspace, self.training.heads, workspace.member_folders[self.name].weights(self.training))

    def _built(self, workspace: Workspace, heads: Mapping[str, int], weights: bytes) -> Classifier:
        import torch

        from pad_ensemble.training.classifiers import build_classifier, read_weights

        recipe = self.recipe
        workspace.require_trust([recipe.network.name] if recipe.network.is_users_code else [], f"Member {self.name}")
        with torch.random.fork_rng([]):  # Building draws first weights, which must not move the caller's generator.
            return build_classifier(
                recipe, heads, self.training.levels, read_weights(weights, f"The weights of {self.name}")
            ).eval()

    @property
    def recipe(self) -> MemberRecipe:
        return stored_recipe(self)

    @property
    def trainings(self) -> list[Training]:
        return [self.training]

    @property
    def origin(self) -> str:
        return "distilled" if self.training.teacher else "trained"

    @property
    def held_out_auc(self) -> float | None:
        return self.training.val_auc

    def describe(self) -> str:
        training = self.training
        return (
            f"val AUC {training.val_auc:.4f} at step {training.best_step:,}, {duration(training.seconds)}; "
            f"{training.parameters:,} parameters; {self.facts().cost}"
        )


KIND = Trained
