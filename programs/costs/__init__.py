"""Tables, plots and checks of modelled cost."""
