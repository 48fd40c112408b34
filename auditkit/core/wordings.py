"""Every caveat's code, and its words. Codes are stored in reports, so none is ever renamed or removed."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Code(StrEnum):
    # Why a number is unreliable. These are clauses.
    FEW_PEOPLE = auto()
    NO_SUBJECT_IDS = auto()
    OVERLAPS_TRAINING = auto()
    PARTLY_UNSCORED = auto()
    NOT_REPEATABLE = auto()
    CONSTANT_OUTPUTS = auto()
    OUTPUT_GUESSED = auto()
    UNDETECTED_FACES = auto()
    IMPOSTORS_NOT_ATTACKED = auto()
    NO_PAIRS_IN_GROUP = auto()
    NO_SHARED_CLASS = auto()
    UNEQUAL_GALLERIES = auto()
    OWN_FEATURES = auto()
    LEAKAGE_OFF = auto()
    BOXES_DO_THE_WORK = auto()
    ALARM_MOSTLY_ON = auto()
    ALARM_STAYS_ON = auto()
    OTHER = auto()

    # Why two runs cannot be compared.
    DIFFERENT_DATA = auto()
    SAMPLES_DROPPED = auto()
    GALLERY_CHANGED = auto()
    DIFFERENT_RULES = auto()
    DIFFERENT_STEPS = auto()
    DIFFERENT_ATTACKS = auto()
    DIFFERENT_PLACEMENT = auto()
    DIFFERENT_GALLERIES = auto()

    # Why an attack is unreliable.
    RANDOM_OUTPUTS = auto()
    ZERO_GRADIENTS = auto()
    WRONG_GRADIENTS = auto()
    RANDOM_SEARCH_WINS = auto()
    ONE_STEP_WINS = auto()
    UNBOUNDED_ATTACK_FAILS = auto()
    BOXES_SUPPRESSED = auto()
    WEAKER_ATTACK_WINS = auto()
    BUDGET_ROUNDED_AWAY = auto()
    SPARSE_ATTACK_CLIPPED = auto()
    OWN_RULE_NOT_ATTACKED = auto()
    WINDOWS_HIDE_MORE = auto()

    # Why a check does not pass, although its interval may meet the limit.
    INTERVAL_STRADDLES = auto()
    CLASS_MIX_DECIDES = auto()
    ATTACK_WITHOUT_GRADIENTS = auto()
    INDIRECT_ATTACK = auto()
    NO_SKILL = auto()
    BASELINE_NOT_BEATEN = auto()
    CALIBRATED = auto()
    SETUP_DOUBTED = auto()
    ONE_CLASS = auto()
    FACES_LEFT_OUT = auto()
    UNSCORED_COULD_CROSS = auto()
    REGIONS_NOT_COVERED = auto()
    CHECKED_ON_A_CUT = auto()
    MORE_DATA_NEEDED = auto()

    # Doubts of the set-up, which a task reads from its clean results. Each follows "On <dataset>, ".
    CLASSES_SWAPPED = auto()
    LOGITS_LIKE_PROBABILITIES = auto()
    LOGITS_NEVER_NEGATIVE = auto()
    POINTS_MISPLACED = auto()
    IDENTITIES_OUT_OF_ORDER = auto()
    THRESHOLD_MISREAD = auto()

    # Notes on the run, which become findings. One about a dataset follows "On <dataset>, ".
    STORED_NOT_PERTURBED = auto()
    NO_IMAGES = auto()
    NO_LABELS = auto()
    ATTACKS_NEED_GRADIENTS = auto()
    GRADIENTS_BLOCKED = auto()
    BUDGETS_UNDER_A_GREY_LEVEL = auto()
    ATTACK_UNRELIABLE = auto()
    MASK_GUESSED = auto()
    SAMPLES_CUT = auto()
    TRAINING_PEOPLE_UNKNOWN = auto()
    NO_TRAINING_DATA = auto()
    LEAKAGE = auto()
    COPIES = auto()
    SUBJECTS_SHARE_PICTURES = auto()
    SUBJECTS_UNKNOWN = auto()
    DAMAGED_IMAGES = auto()
    READER_NOTE = auto()
    UNSCORED_SAMPLES = auto()
    STRETCHED = auto()
    WRONG_FRAMING = auto()
    LABEL_BOXES = auto()
    ATTRIBUTE_RENAMED = auto()
    ANALYSIS_OFF = auto()
    REGIONS_ON_A_SAMPLE = auto()
    REGIONS_NEED_PEOPLE = auto()
    REGIONS_LACK_FACES = auto()
    REGIONS_OFF = auto()
    SALIENCY_NEEDS_GRADIENTS = auto()
    SALIENCY_VANISHED = auto()
    MODEL_NOTE = auto()
    NOT_DETERMINISTIC = auto()
    CONSTANT_OFFSET = auto()
    CORRUPTIONS_NEED_COLOUR = auto()
    CORRUPTIONS_NEED_A_FACE = auto()
    CORRUPTIONS_NEED_TIMES = auto()
    STATE_NOT_ATTACKED = auto()
    WINDOW_NOT_ATTACKED = auto()


@dataclass(frozen=True)
class Wording:
    text: str  # a format string of the caveat's values
    kind: str = "caveat"  # of the finding that reports it
    severity: str = "warning"
    anonymous: str = ""  # given where the text may hold a name or a path


WORDINGS = {
    Code.FEW_PEOPLE: Wording("too little evidence: {people}"),
    Code.MORE_DATA_NEEDED: Wording(
        "at this value the limit needs about {people:,} more people, with {hours} more hours between them"
    ),
    Code.NO_IMAGES: Wording(
        "there are no images, so copies, weak regions and pictures were not looked for.", "skipped", "note"
    ),
    Code.NO_LABELS: Wording(
        "the footage has no labels, so it gives only the alarm rate and the time without a face.",
        "skipped",
        "note",
    ),
    Code.BOXES_DO_THE_WORK: Wording("in these crops of the face, one fixed answer does about as well"),
    Code.ALARM_MOSTLY_ON: Wording("the alarm is on for most of the alert time"),
    Code.ALARM_STAYS_ON: Wording(
        "for {share:.0%} of the alert time the alarm is on in stretches of over a minute, which count once at most"
    ),
    Code.NO_SUBJECT_IDS: Wording("no subject ids"),
    Code.OVERLAPS_TRAINING: Wording("{share:.0%} of {samples} overlaps the training data"),
    Code.PARTLY_UNSCORED: Wording("{share:.0%} of {samples} could not be scored"),
    Code.NOT_REPEATABLE: Wording("the model's outputs are not repeatable"),
    Code.CONSTANT_OUTPUTS: Wording("the model gives the same outputs for different images"),
    Code.OUTPUT_GUESSED: Wording("one of several outputs of the model was guessed"),
    Code.UNDETECTED_FACES: Wording(
        "it leaves out over {share:.0%} of the images, in which no face was found"
    ),
    Code.IMPOSTORS_NOT_ATTACKED: Wording(
        'this attack does not try to get impostors in, as aim="impersonation" does'
    ),
    Code.NO_PAIRS_IN_GROUP: Wording(
        "no two people of this group were compared, so its probes are set against everyone"
    ),
    Code.NO_SHARED_CLASS: Wording("the two sides share no class"),
    Code.UNEQUAL_GALLERIES: Wording("the galleries differ in size"),
    Code.OWN_FEATURES: Wording(
        "it was found in the model's own features, where errors lie together whatever their cause"
    ),
    Code.LEAKAGE_OFF: Wording("the search for leakage from training was switched off"),
    Code.OTHER: Wording("{text}"),
    Code.DIFFERENT_DATA: Wording("the data differs between the two runs"),
    Code.SAMPLES_DROPPED: Wording(
        "the data differs between the two runs: the later one leaves out {count:,} of the earlier one's samples"
    ),
    Code.GALLERY_CHANGED: Wording(
        "the data differs between the two runs, and so does the gallery, which a role column would keep fixed"
    ),
    Code.DIFFERENT_RULES: Wording("the two runs were scored by different rules"),
    Code.DIFFERENT_STEPS: Wording("the attack took different numbers of steps in the two runs"),
    Code.DIFFERENT_ATTACKS: Wording("the worst case is taken over different attacks in the two runs"),
    Code.DIFFERENT_PLACEMENT: Wording(
        "auditkit 0.1 placed this corruption without regard to the face, so audit that model again"
    ),
    Code.DIFFERENT_GALLERIES: Wording("the two runs drew their galleries with different seeds"),
    Code.RANDOM_OUTPUTS: Wording(
        "the model gives different outputs for the same image, and these attacks do not average over that"
    ),
    Code.ZERO_GRADIENTS: Wording(
        "the gradient is zero, NaN or missing on {share:.0%} of the samples, as it is after a saturated "
        "sigmoid or softmax, rounding, detach or NumPy; audit the model without that step, or add Square and "
        "Transfer"
    ),
    Code.WRONG_GRADIENTS: Wording(
        "the gradient does not predict how the outputs change, as happens when part of the model is detached,"
        " rounded or saturated; audit the model without that step, or add Square and Transfer"
    ),
    Code.RANDOM_SEARCH_WINS: Wording(
        "a few guesses without gradients do more harm than gradient steps, so the gradients mislead"
    ),
    Code.ONE_STEP_WINS: Wording("one gradient step does more harm than several, so the gradients mislead"),
    Code.UNBOUNDED_ATTACK_FAILS: Wording(
        "the attack fails even when it may change every pixel at will, so it cannot steer this model"
    ),
    Code.BOXES_SUPPRESSED: Wording(
        "the detector drops the boxes that an attack has to raise; export it without nms=True"
    ),
    Code.WEAKER_ATTACK_WINS: Wording(
        "{weaker}, a weaker kind of attack, broke more samples than {attack} did"
    ),
    Code.BUDGET_ROUNDED_AWAY: Wording(
        "the model takes whole grey levels, and rounding to them removes most of a budget under {least:.3g}"
    ),
    Code.SPARSE_ATTACK_CLIPPED: Wording(
        "the attack changes a few pixels greatly, which an L∞ budget under 1 cuts away"
    ),
    Code.INTERVAL_STRADDLES: Wording("the interval lies on both sides of the limit"),
    Code.CLASS_MIX_DECIDES: Wording(
        "at one mix of classes it is {value}, so limit balanced_accuracy instead"
    ),
    Code.OWN_RULE_NOT_ATTACKED: Wording(
        "the attack turns each decision to alert, and one that knew your alarm rule might hide more episodes"
    ),
    Code.WINDOWS_HIDE_MORE: Wording(
        "more episodes are hidden when each window is attacked alone, so a stronger attack may hide them too"
    ),
    Code.ATTACK_WITHOUT_GRADIENTS: Wording(
        "an attack without the model's gradients can show a weakness, but not that there is none"
    ),
    Code.INDIRECT_ATTACK: Wording(
        "an attack that does not aim at errors can show a weakness, but not that there is none"
    ),
    Code.NO_SKILL: Wording("the model is not shown to do better here than {trivial}"),
    Code.BASELINE_NOT_BEATEN: Wording("the {metric} is not shown to be better here than that of {trivial}"),
    Code.CALIBRATED: Wording(
        "the threshold was chosen on this data to give this {metric}; give threshold=, or check it on another"
        " dataset"
    ),
    Code.SETUP_DOUBTED: Wording(
        "the outputs seem to be decoded wrongly on this dataset, as a finding explains"
    ),
    Code.CLASSES_SWAPPED: Wording(
        "only {right:.0%} of the decisions are right, far under chance. Are the classes swapped? "
        "The audit took output class {drowsy} as drowsy; change drowsy= if that is wrong."
    ),
    Code.LOGITS_LIKE_PROBABILITIES: Wording(
        "every logit lies between 0 and 1. Is the model's output a probability, or a label? "
        'If so, the figures are wrong; set output="probabilities".'
    ),
    Code.LOGITS_NEVER_NEGATIVE: Wording(
        "no logit is negative, though some should be. Is the model's output a percentage, or another "
        'measure? If so, the figures are wrong; set output="scores", with a threshold in its units.'
    ),
    Code.POINTS_MISPLACED: Wording(
        "a typical point misses by {error:.2f} eye distances. Check that points=, units= and "
        "crop= describe the model, and that mean= and std= are those it was trained with."
    ),
    Code.IDENTITIES_OUT_OF_ORDER: Wording(
        "the model is about as good as a guess. Is identities= in the order of its outputs?"
    ),
    Code.THRESHOLD_MISREAD: Wording(
        "the threshold lets in {fmr:.0%} of impostors and turns away {fnmr:.0%} of mates. "
        "Is {threshold:g} the {meaning} of a match?"
    ),
    Code.ONE_CLASS: Wording("all of these samples are of one class"),
    Code.FACES_LEFT_OUT: Wording(
        "the {metric} leaves out samples in which no face was found; limit them with max_no_face"
    ),
    Code.UNSCORED_COULD_CROSS: Wording("the samples that could not be scored are enough to cross the limit"),
    Code.REGIONS_NOT_COVERED: Wording("the search for weak regions did not cover this data"),
    Code.CHECKED_ON_A_CUT: Wording(
        "fewer images were perturbed to save time, so set max_perturbed and run again"
    ),
    Code.SAMPLES_CUT: Wording(
        "the {stage} ran on {kept:,} images instead of {samples:,}, to save time. Set max_perturbed to choose.",
        "skipped",
        "note",
    ),
    Code.STORED_NOT_PERTURBED: Wording(
        "Attacks and corruptions could not be run on stored predictions.", "skipped", "note"
    ),
    Code.ATTACKS_NEED_GRADIENTS: Wording(
        "{attacks} could not be run, as the model gives no gradients. Attacks without gradients are weaker: "
        "they can show that a model is fragile, but not that it is robust. Give it a differentiable twin with twin=.",
        "skipped",
        "warning",
    ),
    Code.GRADIENTS_BLOCKED: Wording(
        "{attacks} could not be run: the model gives no gradients, as {obstacle}. Attacks without gradients can show "
        "that a model is fragile, but not that it is robust. Give it a faithful, differentiable twin with twin=.",
        "skipped",
        "warning",
    ),
    Code.BUDGETS_UNDER_A_GREY_LEVEL: Wording(
        "{attack} was not run at {budgets}: the model takes whole grey levels, and that is less than one.",
        "skipped",
        "warning",
    ),
    Code.ATTACK_UNRELIABLE: Wording(
        "the results of {attacks} cannot be relied on: {reason}. The model may be far easier to break than "
        "they show.",
        "unreliable attack",
        "critical",
    ),
    Code.MASK_GUESSED: Wording(
        "the eyes are not labelled, so {attacks} changed only the band in which a cropped face has them. On "
        "pictures of one eye, or of a whole cabin, that is optimistic; give the mask as a box.",
        "guessed mask",
        "warning",
    ),
    Code.TRAINING_PEOPLE_UNKNOWN: Wording(
        "Whether the audited people are in the training data was not checked, as it does not name its "
        "subjects.",
        "skipped",
        "note",
    ),
    Code.NO_TRAINING_DATA: Wording(
        "{unchecked} not checked, as the training data was not given (train=).", "skipped", "note"
    ),
    Code.LEAKAGE: Wording(
        "there is leakage from training: of {images:,} images, {found}. Results on data that a model has seen"
        " are too good.",
        "leakage",
        "warning",
    ),
    Code.COPIES: Wording(
        "{copies:,} of {images:,} images are copies of others, and each picture is scored once.",
        "copies",
        "note",
    ),
    Code.SUBJECTS_SHARE_PICTURES: Wording(
        "the {subjects:,} subjects count as {people:,} people, as some of them share a picture.",
        "copies",
        "note",
    ),
    Code.SUBJECTS_UNKNOWN: Wording(
        "the subjects are unknown, so near duplicates and a clip's frames count as one person, intervals may "
        'be too narrow, and findings are provisional. Give subjects, or subjects="distinct".',
        "no subjects",
        "warning",
    ),
    Code.DAMAGED_IMAGES: Wording(
        "{damaged:,} of {images:,} images are damaged, and were left out: {examples}.",
        "damaged",
        "warning",
        "{damaged:,} of {images:,} images are damaged, and were left out.",
    ),
    Code.READER_NOTE: Wording(
        "the reader notes: {note}",
        "reader",
        "note",
        "the reader has a note on files or labels that names some; the report file holds it.",
    ),
    Code.UNSCORED_SAMPLES: Wording("{text}", "unscored", "warning"),
    Code.STRETCHED: Wording(
        "images such as {example} are stretched to {size}, which changes their aspect ratio. Unless the model"
        ' was trained so, set resize="letterbox" or "crop", or crop=.',
        "aspect ratio",
        "warning",
    ),
    Code.WRONG_FRAMING: Wording(
        "the model does far better on {framing}: its {metric} goes from {before} to {after} on {images:,} images."
        " It was probably trained on another framing, so these results understate it. That is crop = {crop}.",
        "framing",
        "critical",
    ),
    Code.LABEL_BOXES: Wording(
        "each face was cut out by a box made from its own labels, which tells the model where the face is and"
        " how large, so the results are optimistic. In these boxes one fixed answer has a {metric} of {fixed},"
        " against the model's {own}.",
        "label boxes",
    ),
    Code.ATTRIBUTE_RENAMED: Wording(
        "The attribute {name!r} is called {new!r} here, as a result has its name.", "renamed", "note"
    ),
    Code.ANALYSIS_OFF: Wording("The analysis {analysis!r} was switched off.", "skipped", "note"),
    Code.REGIONS_ON_A_SAMPLE: Wording(
        "only the grids, traits and weak regions use a sample of {images:,} images, not all.",
        "skipped",
        "note",
    ),
    Code.REGIONS_NEED_PEOPLE: Wording(
        "weak regions were not searched for: that needs {needed} people, and there {found}.",
        "skipped",
        "note",
    ),
    Code.REGIONS_LACK_FACES: Wording(
        "the search for weak regions left out {images:,} images that gave no face to compare.",
        "skipped",
        "note",
    ),
    Code.REGIONS_OFF: Wording("the search for weak regions was switched off.", "skipped", "note"),
    Code.SALIENCY_NEEDS_GRADIENTS: Wording(
        "Saliency was not measured, as the model gives no gradients.", "skipped", "note"
    ),
    Code.SALIENCY_VANISHED: Wording(
        "saliency was not measured, as the model gave no gradient on the images tried.", "skipped", "note"
    ),
    Code.CORRUPTIONS_NEED_COLOUR: Wording(
        "{corruptions} were left out, as the images are grey. Name them to run them anyway.",
        "skipped",
        "note",
    ),
    Code.CORRUPTIONS_NEED_A_FACE: Wording(
        "{corruptions} were left out, as no whole face was found to put them on. If the images show whole faces, "
        "give eye centres, face boxes or crop=.",
        "skipped",
        "note",
    ),
    Code.CORRUPTIONS_NEED_TIMES: Wording(
        "{corruptions} were left out, as the images have no times.", "skipped", "note"
    ),
    Code.STATE_NOT_ATTACKED: Wording(
        "No attack was run, as the model keeps state, and each try would have to play the clip again from its start. "
        "Nothing is known of its robustness to attack. Audit its network alone, or as a clip model with window=.",
        "skipped",
        "warning",
    ),
    Code.WINDOW_NOT_ATTACKED: Wording(
        "{attacks} could not be run on a clip model, whose windows share frames. That takes the model's own gradients.",
        "skipped",
        "warning",
    ),
    Code.MODEL_NOTE: Wording("{text}", "model", "warning"),
    Code.NOT_DETERMINISTIC: Wording("{text}", "unsteady model", "critical"),
    Code.CONSTANT_OFFSET: Wording("{text}", "offset", "warning"),
}
