"""An ad's record, and how events and other records add up to one."""
