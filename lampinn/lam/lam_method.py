"""LAM-PINN as a method among others: the published form and its ablations."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from torch import nn

from lampinn.lam.affinity import standardised
from lampinn.lam.clusters import choose_clusters
from lampinn.lam.context import Context
from lampinn.lam.method import Method
from lampinn.lam.paper import survey, train_routed
from lampinn.lam.settings import MAX_EPOCHS
from lampinn.lam.trained import Trained
from lampinn.lam.work import Work
from lampinn.problem.terms import Task

REFERENCE_SHARE, AFFINITY_SHARE = 0.25, 0.15  # the most that each may take of a budget
LOSS_COLUMNS = 3


@dataclass(frozen=True)
class LamPinn(Method):
    name: str = "lam"
    variant: str = "published"
    losses: Literal["measured", "none", "random"] = "measured"  # in the embedding
    learns_routing: bool = True

    def ablations(self) -> list["LamPinn"]:
        """The paper's three, each without one of the method's ideas."""
        return [
            replace(self, variant="parameters-only", losses="none"),
            replace(self, variant="random-losses", losses="random"),
            replace(self, variant="fixed-routing", learns_routing=False),
        ]

    def train(self, context: Context) -> Trained:
        """The two phases take all that is left, in as many epochs as suit the settings' steps."""
        surveyed, settings = self.survey(context), context.settings
        turns = surveyed.clusters.count * np.bincount(surveyed.clusters.labels).max()
        usual = max(1, settings.cluster_steps + settings.meta_steps)
        epochs = int(np.clip(context.remaining // (turns * usual), 1, MAX_EPOCHS))
        steps = int(context.remaining // (epochs * turns))
        second = steps * settings.meta_steps // usual
        settings = replace(settings, epochs=epochs, cluster_steps=steps - second, meta_steps=second)
        return train_routed(context, settings, surveyed, Work())

    def survey(self, context: Context) -> Trained:
        """The reference, the embedding and the clusters, within their shares of the budget."""
        settings, budget = context.settings, context.budget
        probe_steps = int(AFFINITY_SHARE * budget / len(context.tasks))
        limited = replace(
            settings,
            reference_steps=min(settings.reference_steps, int(REFERENCE_SHARE * budget)),
            affinity_steps=min(settings.affinity_steps, probe_steps),
        )
        surveyed = survey(context, limited, Work())
        if self.losses == "measured":
            return surveyed
        embedding = surveyed.embedding.copy()
        noise = np.random.default_rng(settings.seed).random((len(embedding), LOSS_COLUMNS))
        embedding[:, -LOSS_COLUMNS:] = standardised(noise) if self.losses == "random" else 0
        count = surveyed.clusters.count
        clusters = choose_clusters(embedding, context.clusterer, count, settings.seed)
        return replace(surveyed, embedding=embedding, clusters=clusters)

    def start(self, context: Context, state: Trained, task: Task) -> nn.Module:
        network = context.network(state.weights, state.shape)
        network.get_parameter("routing").requires_grad_(self.learns_routing)
        return network
