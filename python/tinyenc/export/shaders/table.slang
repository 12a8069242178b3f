/// The flat float32 parameters.
public struct Table : IDifferentiablePtrType
{
    public typealias Differential = TableDifferential;
    public ByteAddressBuffer buffer;
}

/// What stands beside a table under differentiation, laid out like it: in forward mode the
/// direction, and in reverse mode the gradient, which is added to.
public struct TableDifferential : IDifferentiablePtrType
{
    public typealias Differential = TableDifferential;
    public RWByteAddressBuffer buffer;
}

void add_atomically(RWByteAddressBuffer buffer, uint address, float amount)
{
#ifdef TINYENC_FLOAT_ATOMICS
    buffer.InterlockedAddF32(address, amount);
#else
    __target_switch
    {
    case cuda:
        float before; // Without it, Slang retypes the buffer, and loads from it no longer compile.
        buffer.InterlockedAddF32(address, amount, before);
        return;
    case metal:
        // Slang's compare-and-swap for Metal may fail spuriously, and then looks like a success.
        buffer.InterlockedAddF32(address, amount);
        return;
    default:
        // Float atomics are optional in Vulkan. Comparing bits ends the loop on NaN too.
        uint expected, found = buffer.Load(address);
        do
        {
            expected = found;
            buffer.InterlockedCompareExchange(
                address, expected, asuint(asfloat(expected) + amount), found);
        }
        while (found != expected);
    }
#endif
}

// Value by value, since `Load<float[F]>` crashes Slang 2026.12.
float[F] read_row<let F : int>(ByteAddressBuffer buffer, uint first)
{
    float row[F] = {};
    [ForceUnroll]
    for (int f = 0; f < F; ++f)
        row[f] = asfloat(buffer.Load(4 * (first + f)));
    return row;
}

[ForwardDerivative(load_row_forward)]
[BackwardDerivative(load_row_backward)]
float[F] load_row<let F : int>(Table table, uint first)
{
    return read_row<F>(table.buffer, first);
}

DifferentialPair<float[F]> load_row_forward<let F : int>(
    DifferentialPtrPair<Table> table, uint first)
{
    float tangent[F] = {};
    [ForceUnroll]
    for (int f = 0; f < F; ++f)
        tangent[f] = asfloat(table.d.buffer.Load(4 * (first + f)));
    return diffPair(load_row<F>(table.p, first), tangent);
}

void load_row_backward<let F : int>(DifferentialPtrPair<Table> table, uint first, float gradient[F])
{
    [ForceUnroll]
    for (int f = 0; f < F; ++f)
    {
        if (gradient[f] != 0)
            add_atomically(table.d.buffer, 4 * (first + f), gradient[f]);
    }
}

/// Where the maths reads its rows: a `Table` or a `FrozenTable`.
interface ITable : IDifferentiablePtrType
{
    [Differentiable]
    static float[F] load<let F : int>(This table, uint first);
}

extension Table : ITable
{
    [Differentiable]
    static float[F] load<let F : int>(Table table, uint first)
    {
        return load_row<F>(table, first);
    }
}

/// A table that is a constant. Slang cannot make up a zero differential for a pointer type, so
/// this one has a differential that holds nothing.
struct FrozenTable : ITable
{
    struct Differential : IDifferentiablePtrType
    {
        typealias Differential = This;
    }

    ByteAddressBuffer buffer;

    [Differentiable]
    static float[F] load<let F : int>(FrozenTable table, uint first)
    {
        return no_diff read_row<F>(table.buffer, first);
    }
}

[ForwardDerivative(freeze_forward)]
FrozenTable freeze(ByteAddressBuffer buffer)
{
    return { buffer };
}

DifferentialPtrPair<FrozenTable> freeze_forward(ByteAddressBuffer buffer)
{
    return DifferentialPtrPair<FrozenTable>(freeze(buffer), {});
}
