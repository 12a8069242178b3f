/// The encoding and then the network. Differentiable in both modes, for `x` and for all parameters.
[Differentiable]
public float[n_output_dims] evaluate(Table table, float x[n_input_dims])
{
    return network(table, x);
}

/// The same function, differentiable for `x` alone: it needs no `TableDifferential`.
[Differentiable]
public float[n_output_dims] evaluate_frozen(no_diff Table table, float x[n_input_dims])
{
    return network(freeze(table.buffer), x);
}
