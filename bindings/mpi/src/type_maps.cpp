// Bytes, bounds and signatures of derived datatypes.
#include "type_maps.hpp"

namespace weft_mpi {

MPI_Count checked_product(MPI_Count a, MPI_Count b) {
    if (MPI_Count product = 0; !__builtin_mul_overflow(a, b, &product)) return product;
    refuse(MPI_ERR_COUNT, a, " times ", b, " bytes overflow an MPI_Count");
}

MPI_Count checked_sum(MPI_Count a, MPI_Count b) {
    if (MPI_Count sum = 0; !__builtin_add_overflow(a, b, &sum)) return sum;
    refuse(MPI_ERR_COUNT, a, " and ", b, " bytes overflow an MPI_Count");
}

byte_map byte_map::repeated(MPI_Count times, MPI_Count stride) const {
    if (times == 0 || shape.size() == 0) return {};
    if (times == 1) return *this;
    const MPI_Count last = checked_product(times - 1, stride);
    if (stride >= 0) return {shape.repeated(times, stride), lowest};

    // A shape repeats only upwards. Two halves share one, so the memory grows with the logarithm.
    const weft::shape half = repeated(times / 2, stride).shape;
    const MPI_Count odd = times % 2;
    std::vector parts{half.shifted((times / 2 + odd) * -stride), half.shifted(odd * -stride)};
    if (odd != 0) parts.push_back(shape);
    return {weft::shape::joined(parts), checked_sum(lowest, last)};
}

namespace {

bounds between(MPI_Count lower, MPI_Count upper) {
    return {lower, checked_sum(upper, checked_product(lower, -1))};
}

bounds shifted(bounds old, MPI_Count lower_by, MPI_Count upper_by) {
    return between(checked_sum(old.lower, lower_by), checked_sum(old.upper(), upper_by));
}

void widen(std::optional<bounds>& all, bounds one) {
    all = all ? between(std::min(all->lower, one.lower), std::max(all->upper(), one.upper())) : one;
}

type_map finished(type_map made) {
    made.dense = made.size == 0 || (made.bytes.shape.contiguous() && made.declared.extent == made.size);
    return made;
}

// Without the bytes, which a list of runs may give more cheaply.
type_map bounds_of_repeats(const type_map& old, MPI_Count times, MPI_Count stride) {
    if (times == 0 || (old.size == 0 && !old.resized)) return {};
    const MPI_Count last = checked_product(times - 1, stride);
    const auto stretched = [&](bounds one) {
        return shifted(one, std::min<MPI_Count>(last, 0), std::max<MPI_Count>(last, 0));
    };
    return {.size = checked_product(old.size, times),
            .declared = stretched(old.declared),
            .actual = old.size != 0 ? stretched(old.actual) : bounds{},
            .resized = old.resized,
            .alignment = old.alignment};
}

weft::shape shape_of(std::span<const block> blocks, MPI_Count lowest) {
    if (std::ranges::all_of(blocks, [](const block& each) { return each.type->dense; })) {
        weft::shape::sizes offsets, lengths;
        for (const auto& [length, offset, type] : blocks) {
            if (length == 0 || type->size == 0) continue;
            offsets.push_back(offset + type->actual.lower - lowest);
            lengths.push_back(length * type->size);
        }
        return weft::shape::runs(std::move(offsets), std::move(lengths));
    }
    std::vector<weft::shape> parts;
    for (const auto& [length, offset, type] : blocks) {
        const byte_map part = type->bytes.repeated(length, type->declared.extent);
        if (part.shape.size() != 0) parts.push_back(part.shape.shifted(offset + part.lowest - lowest));
    }
    return weft::shape::joined(parts);
}

// Walks `amount` of one measure into a sequence of the type, and gives the other measure of that much.
std::optional<MPI_Count> convert_measure(const type_map& type, MPI_Count amount, MPI_Count type_map::*from,
                                         MPI_Count type_map::*to) {
    if (amount == 0) return 0;
    if (type.*from == 0) return {};
    MPI_Count result = checked_product(amount / type.*from, type.*to);
    amount %= type.*from;
    for (const auto& [count, part] : type.signature) {
        const MPI_Count taken = std::min(amount, count * (*part).*from);
        const std::optional converted = convert_measure(*part, taken, from, to);
        if (!converted) return {};
        result += *converted;
        amount -= taken;
    }
    return amount == 0 ? std::optional(result) : std::nullopt;
}

void add_to_signature(type_map& whole, MPI_Count count, const datatype& part) {
    if (count == 0 || part.size == 0) return;
    whole.uniform = whole.signature.empty() || whole.uniform == part.uniform ? part.uniform : nullptr;
    whole.signature.push_back({count, share(part)});
    whole.basic_elements += count * part.basic_elements;
}

}  // namespace

type_map repeated(const type_map& old, MPI_Count times, MPI_Count stride) {
    type_map made = bounds_of_repeats(old, times, stride);
    made.bytes = old.bytes.repeated(times, stride);
    return finished(std::move(made));
}

type_map joined(std::span<const block> blocks) {
    type_map made;
    std::optional<bounds> actual, natural, marked;
    for (const auto& [length, offset, type] : blocks) {
        const type_map part = bounds_of_repeats(*type, length, type->declared.extent);
        if (part.size != 0) widen(actual, shifted(part.actual, offset, offset));
        if (part.size != 0 || part.resized)
            widen(part.resized ? marked : natural, shifted(part.declared, offset, offset));
        made.size = checked_sum(made.size, part.size);
        made.alignment = std::max(made.alignment, part.alignment);
    }
    made.resized = marked.has_value();
    made.declared = marked.value_or(natural.value_or(bounds{}));
    made.actual = actual.value_or(bounds{});
    made.bytes = {shape_of(blocks, made.actual.lower), made.actual.lower};
    return finished(std::move(made));
}

type_map resized(type_map old, bounds declared) {
    checked_sum(declared.lower, declared.extent);
    old.declared = declared;
    old.resized = true;
    return finished(std::move(old));
}

type_map consisting_of(type_map layout, const datatype& old) {
    layout.uniform = old.uniform;
    if (old.size != 0) add_to_signature(layout, layout.size / old.size, old);
    return layout;
}

type_map struct_of(std::span<const typed_block> members) {
    std::vector<block> blocks;
    for (const auto& [length, offset, type] : members) blocks.push_back({length, offset, type});
    type_map made = joined(blocks);
    if (const MPI_Count over = made.declared.extent % made.alignment; over != 0 && !made.resized)
        made.declared.extent = checked_sum(made.declared.extent, made.alignment - over);
    for (const typed_block& each : members) add_to_signature(made, each.length, *each.type);
    return finished(std::move(made));
}

std::optional<MPI_Count> basic_elements_in(const type_map& type, MPI_Count bytes) {
    return convert_measure(type, bytes, &type_map::size, &type_map::basic_elements);
}

MPI_Count bytes_of_basic_elements(const type_map& type, MPI_Count elements) {
    return convert_measure(type, elements, &type_map::basic_elements, &type_map::size).value_or(0);
}

}  // namespace weft_mpi
