"""From rows to the cross-products on which everything else is computed."""
