/// Differentiable in both modes, for `x` and for the table.
[Differentiable]
public float[n_output_dims] encode(Table table, float x[n_input_dims])
{
    return part_0(table, x);
}

/// The same function, differentiable for `x` alone: it needs no `TableDifferential`.
[Differentiable]
public float[n_output_dims] encode_frozen(no_diff Table table, float x[n_input_dims])
{
    return part_0(freeze(table.buffer), x);
}
