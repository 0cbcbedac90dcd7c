"""Pictures. Each function draws on `ax`, or on a new figure, and returns the matplotlib Axes."""

from .curves import calibration as calibration
from .curves import decision_curve as decision_curve
from .curves import gains as gains
from .curves import ks as ks
from .curves import lift as lift
from .curves import precision_recall as precision_recall
from .curves import roc as roc
from .data import class_counts as class_counts
from .data import response_against as response_against
from .effects import effect as effect
from .forest import forest as forest
from .matrix import confusion_matrix as confusion_matrix
from .path import coefficient_path as coefficient_path
from .path import validation_curve as validation_curve
from .predictions import decision_boundary as decision_boundary
from .predictions import fitted_curve as fitted_curve
from .predictions import probabilities as probabilities
from .residuals import binned_residuals as binned_residuals
from .textbook import cost_history as cost_history
from .textbook import sigmoid as sigmoid
