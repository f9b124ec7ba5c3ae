from .animation import Animation as Animation
from .animation import animate as animate
from .boards import plot_values as plot_values
from .boards import plot_visits as plot_visits
from .solutions import plot_convergence as plot_convergence
from .solutions import plot_solution as plot_solution
