"""Each figure is a function from a report and a view to a Plotly figure."""
