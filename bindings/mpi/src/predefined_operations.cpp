// Which predefined operation is defined for which types, and what it computes.
#include "operation.hpp"
#include "reports.hpp"

#include <complex>

namespace weft_mpi {
namespace {

using kernel_table = operation::kernel_table;

// Factors narrower than `int` would be promoted to it, and could overflow.
struct wrapping_product {
    auto operator()(auto a, auto b) const noexcept { return 1U * a * b; }
};

struct logical_xor {
    bool operator()(auto a, auto b) const noexcept { return (a != 0) != (b != 0); }
};

template <class Value, class Index>
struct [[gnu::packed]] located {
    Value value;
    Index index;
};

template <bool Greatest>
struct extreme_location {
    template <class Pair>
    Pair operator()(const Pair& a, const Pair& b) const noexcept {
        if (a.value == b.value) return b.index < a.index ? b : a;
        return (Greatest ? a.value < b.value : b.value < a.value) ? b : a;
    }
};

// Builds one operation's table. Kinds whose bits combine alike share a kernel.
class kernels {
public:
    operator const kernel_table&() const noexcept { return table_; }

    kernels& unsigned_as(std::initializer_list<scalar_kind> kinds, auto op) {
        for (const scalar_kind kind : kinds)
            add<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(kind, op);
        return *this;
    }

    kernels& integers(auto op) {
        return unsigned_as({scalar_kind::signed_integer, scalar_kind::unsigned_integer}, op);
    }

    kernels& wide_integers(auto op) {
        for (const scalar_kind kind : {scalar_kind::signed_integer, scalar_kind::unsigned_integer})
            add<std::uint32_t, std::uint64_t>(kind, op);
        return *this;
    }

    kernels& bits(auto op) { return integers(op).unsigned_as({scalar_kind::byte}, op); }
    kernels& truths(auto op) { return integers(op).unsigned_as({scalar_kind::logical}, op); }

    kernels& ordered(auto op) {
        add<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(scalar_kind::signed_integer, op);
        add<float, double, long double>(scalar_kind::real, op);
        return unsigned_as({scalar_kind::unsigned_integer}, op);
    }

    kernels& floating(auto op) {
        using std::complex;
        add<float, double, long double>(scalar_kind::real, op);
        add<complex<float>, complex<double>, complex<long double>>(scalar_kind::complex, op);
        return *this;
    }

    // In the order of pair_index().
    kernels& pairs(auto op) {
        const auto each = [&]<class... Pairs>(Pairs... /*types*/) {
            std::ranges::copy(std::array{weft::any_reduction::of<Pairs>(op)...},
                              table_.end() - operation::pair_types);
        };
        each(located<double, int>(), located<int, int>(), located<float, int>(), located<long, int>(),
             located<short, int>(), located<long double, int>(), located<float, float>(),
             located<double, double>());
        return *this;
    }

    // For the kernels so far.
    kernels& numbered(op_number number) {
        for (weft::any_reduction& each : table_) each = each.numbered(static_cast<int>(number));
        return *this;
    }

private:
    // Reports name the type that the program has given, not the one that computes.
    template <class T>
    static weft::any_reduction kernel_for(scalar_kind kind, auto& op) {
        const auto kernel = weft::any_reduction::of<T>(op);
        if constexpr (std::unsigned_integral<T>)
            if (kind != scalar_kind::unsigned_integer) return kernel.template as<std::make_signed_t<T>>();
        return kernel;
    }

    template <class... Types>
    void add(scalar_kind kind, auto op) {
        ((table_[operation::kernel_index(kind, sizeof(Types))] = kernel_for<Types>(kind, op)), ...);
    }

    kernel_table& table_ = *new kernel_table;
};

std::array<operation*, 32> make_predefined_operations() {
    std::array<operation*, 32> all{};
#define WEFT_OPERATION(constant, ...) \
    all[bits_of(constant) - bits_of(MPI_OP_NULL)] = new operation(constant, #constant, __VA_ARGS__)
    WEFT_OPERATION(MPI_SUM, kernels().integers(std::plus()).floating(std::plus()));
    WEFT_OPERATION(MPI_PROD, kernels()
                                 .integers(wrapping_product())
                                 .numbered(op_number::narrow_product)
                                 .wide_integers(std::multiplies())
                                 .floating(std::multiplies()));
    WEFT_OPERATION(MPI_MIN, kernels().ordered(weft::min));
    WEFT_OPERATION(MPI_MAX, kernels().ordered(weft::max));
    WEFT_OPERATION(MPI_BAND, kernels().bits(std::bit_and()));
    WEFT_OPERATION(MPI_BOR, kernels().bits(std::bit_or()));
    WEFT_OPERATION(MPI_BXOR, kernels().bits(std::bit_xor()));
    WEFT_OPERATION(MPI_LAND, kernels().truths(std::logical_and()));
    WEFT_OPERATION(MPI_LOR, kernels().truths(std::logical_or()));
    WEFT_OPERATION(MPI_LXOR, kernels().truths(logical_xor()).numbered(op_number::logical_xor));
    WEFT_OPERATION(MPI_MINLOC, kernels().pairs(extreme_location<false>()).numbered(op_number::minloc));
    WEFT_OPERATION(MPI_MAXLOC, kernels().pairs(extreme_location<true>()).numbered(op_number::maxloc));
    WEFT_OPERATION(MPI_REPLACE, kernels(), false);
    WEFT_OPERATION(MPI_NO_OP, kernels(), false);
#undef WEFT_OPERATION
    return all;
}

}  // namespace

const std::array<operation*, 32> operation::predefined_operations = make_predefined_operations();

std::size_t operation::pair_index(const datatype& pair) noexcept {
    const std::array<MPI_Datatype, pair_types> all{
        MPI_DOUBLE_INT,      MPI_2INT,  MPI_FLOAT_INT,        MPI_LONG_INT, MPI_SHORT_INT,
        MPI_LONG_DOUBLE_INT, MPI_2REAL, MPI_2DOUBLE_PRECISION};
    const auto found = std::ranges::find(all, pair.handle() == MPI_2INTEGER ? MPI_2INT : pair.handle());
    return std::tuple_size_v<kernel_table> - static_cast<std::size_t>(all.end() - found);
}

const weft::any_reduction& operation::missing_kernel(const datatype& type) const {
    if (handle() == MPI_REPLACE || handle() == MPI_NO_OP)
        refuse(MPI_ERR_OP, name_, " is for one-sided calls alone");
    // Any kernel will do for no elements.
    if (type.size == 0) return *std::ranges::find_if(*kernels_, [](const auto& each) { return bool(each); });
    if (type.uniform == nullptr)
        refuse(MPI_ERR_OP, name_, " needs a datatype that consists of one predefined type");
    refuse(MPI_ERR_OP, name_, " is not defined for ",
           require<datatype>(type.uniform->handle()).annotated().name());
}

}  // namespace weft_mpi
