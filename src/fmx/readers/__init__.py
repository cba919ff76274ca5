"""Files to lazy frames with canonical names. Nothing later knows a layout."""
