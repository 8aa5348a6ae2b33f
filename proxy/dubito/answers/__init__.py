"""Evidence and signals on the answer as a whole: its logprobs, its agreement with samples, its label."""

from dubito.answers import agreement, direct, labels, logprobs, signals, white_box
from dubito.answers.compared_texts import compared_texts
from dubito.answers.results import compared_results
from dubito.core.signals import Stages

_PROVIDERS = (
    *(logprobs.forced_logprobs, logprobs.answer_with_logprobs, logprobs.tokens),
    *(agreement.overlaps, agreement.agreement, agreement.meanings),
    *(agreement.reverse_entailment, agreement.relations, agreement.embeddings),
    *(labels.exact_labels, labels.label_chances),
    *(white_box.unprompted_logprobs, white_box.context_gaps, white_box.states, white_box.feature_states),
)
_SIGNALS = (
    *(signals.key_nll, signals.key_doubt),
    *(signals.disagreement, signals.dissent, signals.word_disagreement, signals.word_dispersion),
    *(labels.label_doubt, labels.label_entropy, white_box.context_contrast, white_box.feature_gaps),
)
STAGES = {
    1: Stages((*_PROVIDERS, compared_texts), _SIGNALS),
    2: Stages((*_PROVIDERS, compared_results, *direct.PROVIDERS), _SIGNALS, direct.ESTIMATORS),
}
"""By scorer."""
