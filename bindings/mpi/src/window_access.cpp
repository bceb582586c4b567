// Puts, gets and accumulates.
#include "buffer.hpp"
#include "operation.hpp"
#include "transfer.hpp"
#include "window.hpp"

#include <complex>

namespace weft_mpi {
namespace {

void require_room(std::size_t sent, std::size_t room) {
    if (sent > room) refuse(MPI_ERR_TRUNCATE, sent, " bytes do not fit the ", room, " that receive them");
}

// Calls `use` with a buffer of its first bytes.
auto visit_bytes(const buffer& data, std::size_t bytes, auto use) {
    require_room(bytes, data.bytes());
    return data.contiguous() ? use(weft::any_buffer(data.start(), bytes, {})) : use(data.layout(bytes));
}

// The bytes of an access at its target.
class target_bytes {
public:
    // The first `sent` of them, or all.
    target_bytes(window& on, int target, MPI_Aint displacement, in::count count, const datatype& type,
                 std::optional<std::size_t> sent = {}) {
        if (!type.committed) refuse(MPI_ERR_TYPE, "the target's datatype has not been committed");
        if (on.checked_rank(target) == weft::no_rank) return;
        const auto room = static_cast<std::size_t>(checked_product(count, type.size));
        bytes_ = sent.value_or(room);
        require_room(bytes_, room);
        on.epochs().admit(target);
        if (bytes_ == 0) return;
        if (type.dense) {
            place_ = on.place_of(target, displacement, type.actual.lower, bytes_);
        } else {
            const byte_map all = type.bytes_of(count);
            shape_ = std::make_unique<weft::shape>(all.shape.slice(0, bytes_));
            place_ = on.place_of(target, displacement, all.lowest, shape_->extent());
        }
    }

    bool empty() const noexcept { return place_.rank == weft::no_rank; }
    std::size_t size() const noexcept { return bytes_; }

    // Calls `use` with weft's rank and offset, and a shape unless the bytes are adjacent.
    auto visit(auto use) const {
        return shape_ ? use(place_.rank, place_.offset, *shape_) : use(place_.rank, place_.offset);
    }

    // weft counts the padding of a pair as part of it.
    void pad(const datatype& pair) {
        if (!shape_) refuse(MPI_ERR_TYPE, "an accumulate needs room for the padding of each pair");
        const auto size = static_cast<std::size_t>(pair.size);
        weft::shape::sizes starts;
        for (std::size_t first = 0; first < bytes_; first += size)
            starts.push_back(shape_->slice(first, 1).lowest());
        *shape_ = weft::shape::runs(starts, weft::shape::sizes(starts.size(), pair.declared.extent));
    }

private:
    window::place place_{weft::no_rank, 0};
    std::size_t bytes_ = 0;
    std::unique_ptr<weft::shape> shape_;
};

// ---- What an accumulate does

weft::accumulate_op accumulate_op_of(const operation& op) {
    using enum weft::accumulate_op;
    static const std::array<std::pair<MPI_Op, weft::accumulate_op>, 14> all{{{MPI_SUM, sum},
                                                                             {MPI_REPLACE, replace},
                                                                             {MPI_NO_OP, no_op},
                                                                             {MPI_MIN, min},
                                                                             {MPI_MAX, max},
                                                                             {MPI_PROD, product},
                                                                             {MPI_BAND, bit_and},
                                                                             {MPI_BOR, bit_or},
                                                                             {MPI_BXOR, bit_xor},
                                                                             {MPI_LAND, logical_and},
                                                                             {MPI_LOR, logical_or},
                                                                             {MPI_LXOR, logical_xor},
                                                                             {MPI_MINLOC, min_location},
                                                                             {MPI_MAXLOC, max_location}}};
    for (const auto& [constant, own] : all)
        if (constant == op.handle()) return own;
    refuse(MPI_ERR_OP, "an accumulate takes only predefined operations");
}

template <class... Choices>
weft::scalar scalar_sized(MPI_Count size) {
    weft::scalar found = weft::scalar::none;
    ((found = size == sizeof(Choices) ? weft::scalar_of<Choices> : found), ...);
    return found;
}

weft::scalar scalar_of(const datatype& element) {
    using weft::value_index;
    switch (element.scalar) {
        case scalar_kind::signed_integer:
            return scalar_sized<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(element.size);
        case scalar_kind::real: return scalar_sized<float, double, long double>(element.size);
        case scalar_kind::complex:
            return scalar_sized<std::complex<float>, std::complex<double>, std::complex<long double>>(
                element.size);
        case scalar_kind::pair: break;
        default: return scalar_sized<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(element.size);
    }
    const datatype& value = *element.signature.front().type;
    if (element.signature.back().type->scalar == scalar_kind::real) return weft::scalar::none;
    if (value.scalar == scalar_kind::real)
        return scalar_sized<value_index<float>, value_index<double>, value_index<long double>>(
            element.declared.extent);
    return value.size == sizeof(short)
               ? weft::scalar::short_index
               : scalar_sized<value_index<int>, value_index<long>>(element.declared.extent);
}

weft::accumulation accumulation_of(const operation& op, const datatype& type) {
    if (type.uniform == nullptr)
        refuse(MPI_ERR_TYPE, "an accumulate needs a datatype that consists of one predefined type");
    const weft::accumulation how{accumulate_op_of(op), scalar_of(*type.uniform)};
    if (how.op > weft::accumulate_op::replace)
        op.kernel(type);  // which refuses what the standard does not define
    if (!how.defined()) refuse(MPI_ERR_TYPE, "an accumulate does not take this datatype");
    return how;
}

void require_elements_of(const datatype& target, const buffer& own) {
    const auto meaning = [](const datatype& type) {
        return type.uniform != nullptr ? scalar_of(*type.uniform) : weft::scalar::none;
    };
    if (own.bytes() != 0 && own.type().uniform != target.uniform && meaning(own.type()) != meaning(target))
        refuse(MPI_ERR_TYPE, "the datatypes of an accumulate consist of different predefined types");
}

// With no operands it only fetches, and with no place for them it drops the old values.
weft::request update(window& on, const target_bytes& there, weft::accumulation how, const buffer* operands,
                     const buffer* old) {
    return there.visit([&](int rank, std::size_t offset, const auto&... shape) {
        return visit_bytes(operands != nullptr ? *operands : *old, there.size(), [&](const auto& in) {
            if (old == nullptr)
                return on.memory().accumulate(in, rank, offset, how, shape...), weft::request();
            return visit_bytes(*old, there.size(), [&](auto&& out) {
                return on.memory().ifetch_accumulate(in, out, rank, offset, how, shape...);
            });
        });
    });
}

// Pairs with padding go through an array of them.
void update_pairs(window& on, target_bytes there, weft::accumulation how, const datatype& pair,
                  const buffer* operands, const buffer* old) {
    const MPI_Count count = static_cast<MPI_Count>(there.size()) / pair.size;
    std::vector<std::byte> padded(static_cast<std::size_t>(count * pair.declared.extent));
    const buffer pairs(padded.data(), count, pair);
    if (operands != nullptr) pairs.unpack(operands->packed());
    if (old != nullptr) require_room(there.size(), old->bytes());
    there.pad(pair);
    there.visit([&](int rank, std::size_t offset, const auto&... shape) {
        on.memory().fetch_accumulate(padded, padded, rank, offset, how, shape...);
    });
    if (old != nullptr) old->unpack(pairs.packed());
}

weft::request start_update(window& on, int target, MPI_Aint displacement, in::count count,
                           const datatype& type, const operation& op, const buffer* operands,
                           const buffer* old) {
    target_bytes there(on, target, displacement, count, type,
                       operands != nullptr ? std::optional(operands->bytes()) : std::nullopt);
    if (there.empty()) return {};
    const weft::accumulation how = accumulation_of(op, type);
    for (const buffer* each : {operands, old})
        if (each != nullptr) require_elements_of(type, *each);
    if (type.uniform->dense) return update(on, there, how, operands, old);
    update_pairs(on, std::move(there), how, *type.uniform, operands, old);
    return {};
}

// ---- The calls. What is pending is left to the next flush, and to their request if they have one.

class pending_get final : public request {
public:
    pending_get(const window& on, std::shared_ptr<weft::request> get)
        : request(on.ranks->home(), on.bits()), get_(std::move(get)) {}

    weft::request* pending() override { return first_pending({get_.get(), 1}); }
    void finish(MPI_Status* status) override { finish_transfer(*get_, {}, status); }

private:
    std::shared_ptr<weft::request> get_;
};

void conclude(window& on, int target, weft::request pending) {
    on.epochs().track(target, std::move(pending));
}

void conclude(window& on, int target, weft::request pending, MPI_Request& made) {
    auto get = on.epochs().track(target, std::move(pending));
    if (!get) make_progress_now_and_then();
    made = get ? request::publish(std::make_unique<pending_get>(on, std::move(get))) : completed_request;
}

template <class... Request>
struct calls {
    static void put(const void* address, in::count count, const datatype& type, int target,
                    MPI_Aint displacement, in::count target_count, const datatype& target_type, window& on,
                    Request... made) {
        const buffer own(address, count, type);
        const target_bytes there(on, target, displacement, target_count, target_type, own.bytes());
        there.visit([&](int rank, std::size_t offset, const auto&... shape) {
            visit_bytes(own, there.size(),
                        [&](const auto& in) { on.memory().put(in, rank, offset, shape...); });
        });
        ((made = completed_request), ...);
    }

    static void get(void* address, in::count count, const datatype& type, int target, MPI_Aint displacement,
                    in::count target_count, const datatype& target_type, window& on, Request... made) {
        const buffer own(address, count, type);
        const target_bytes there(on, target, displacement, target_count, target_type);
        conclude(on, target, there.visit([&](int rank, std::size_t offset, const auto&... shape) {
            return visit_bytes(own, there.size(),
                               [&](auto&& out) { return on.memory().iget(out, rank, offset, shape...); });
        }),
                 made...);
    }

    static void accumulate(const void* address, in::count count, const datatype& type, int target,
                           MPI_Aint displacement, in::count target_count, const datatype& target_type,
                           const operation& op, window& on, Request... made) {
        if (op.handle() == MPI_NO_OP) refuse(MPI_ERR_OP, "MPI_NO_OP is for the calls that fetch");
        const buffer operands(address, count, type);
        conclude(on, target,
                 start_update(on, target, displacement, target_count, target_type, op, &operands, nullptr),
                 made...);
    }

    // MPI_NO_OP ignores the first three.
    static void get_accumulate(const void* address, MPI_Count count, MPI_Datatype type, void* result,
                               in::count result_count, const datatype& result_type, int target,
                               MPI_Aint displacement, in::count target_count, const datatype& target_type,
                               const operation& op, window& on, Request... made) {
        const buffer old(result, result_count, result_type);
        std::optional<buffer> operands;
        if (op.handle() != MPI_NO_OP) operands.emplace(address, count, require<datatype>(type));
        conclude(on, target,
                 start_update(on, target, displacement, target_count, target_type, op,
                              operands ? &*operands : nullptr, &old),
                 made...);
    }
};

void fetch_and_op(const void* operand, void* result, const datatype& type, int target, MPI_Aint displacement,
                  const operation& op, window& on) {
    if (!type.is_predefined()) refuse(MPI_ERR_TYPE, "this call needs a predefined datatype");
    calls<>::get_accumulate(operand, 1, type.handle(), result, 1, type, target, displacement, 1, type, op,
                            on);
}

void compare_and_swap(const void* desired, const void* expected, void* result, const datatype& type,
                      int target, MPI_Aint displacement, window& on) {
    if (!type.is_predefined() || type.scalar >= scalar_kind::real || type.size > 8)
        refuse(MPI_ERR_TYPE, "this call needs an integer, a logical or a byte");
    const buffer next(desired, 1, type), guess(expected, 1, type), old(result, 1, type);
    const target_bytes there(on, target, displacement, 1, type);
    if (there.empty()) return;
    const auto swap = [&]<class Word>(Word wanted) {
        Word compared = 0;
        std::memcpy(&wanted, next.start(), sizeof(Word));
        std::memcpy(&compared, guess.start(), sizeof(Word));
        const Word found = there.visit([&](int rank, std::size_t offset, const auto&... /*none*/) {
            return on.memory().compare_exchange(compared, wanted, rank, offset, weft::unaligned);
        });
        std::memcpy(old.start(), &found, sizeof(Word));
    };
    switch (type.size) {
        case 1: return swap(std::uint8_t{});
        case 2: return swap(std::uint16_t{});
        case 4: return swap(std::uint32_t{});
        default: return swap(std::uint64_t{});
    }
}

}  // namespace

WEFT_MPI_COUNTED_ENTRY(Put, 8, calls<>::put);
WEFT_MPI_COUNTED_ENTRY(Rput, 9, calls<MPI_Request&>::put);
WEFT_MPI_COUNTED_ENTRY(Get, 8, calls<>::get);
WEFT_MPI_COUNTED_ENTRY(Rget, 9, calls<MPI_Request&>::get);
WEFT_MPI_COUNTED_ENTRY(Accumulate, 9, calls<>::accumulate);
WEFT_MPI_COUNTED_ENTRY(Raccumulate, 10, calls<MPI_Request&>::accumulate);
WEFT_MPI_COUNTED_ENTRY(Get_accumulate, 12, calls<>::get_accumulate);
WEFT_MPI_COUNTED_ENTRY(Rget_accumulate, 13, calls<MPI_Request&>::get_accumulate);
WEFT_MPI_ENTRY(Fetch_and_op, 7, fetch_and_op);
WEFT_MPI_ENTRY(Compare_and_swap, 7, compare_and_swap);

}  // namespace weft_mpi
