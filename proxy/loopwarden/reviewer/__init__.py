"""The model that gives a second opinion: what it is shown, how it is asked, and what it said."""
