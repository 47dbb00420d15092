/* A NIC's atomics: they exclude each other, but a processor can act between read and write. */
bool nic_busy;

inline nic_add(cell, amount, fetched)
{
    d_step { !nic_busy -> nic_busy = true; fetched = cell };
    d_step { cell = fetched + (amount); nic_busy = false }
}

/* Like some devices, it writes the old value back when the comparison fails. */
inline nic_compare_swap(cell, compared, value, fetched)
{
    d_step { !nic_busy -> nic_busy = true; fetched = cell };
    d_step { cell = (fetched == (compared) -> (value) : fetched); nic_busy = false }
}
