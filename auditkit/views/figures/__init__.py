"""Each figure is a function from a report and a settled view to a Plotly figure."""
