//! Who is in a Canelé job: PMI, placement, starting and ending processes.
