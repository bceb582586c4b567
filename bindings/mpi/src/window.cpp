// Making and freeing windows, what they tell, and the calls that synchronise them.
#include "window.hpp"

#include "datatype.hpp"

#include <numeric>

namespace weft_mpi {
namespace {

std::shared_ptr<communicator> ranks_for(const communicator& on, const window::part& own) {
    on.require_intra();
    if (own.size < 0) refuse(MPI_ERR_SIZE, "the size ", own.size, " is negative");
    if (own.unit < 1) refuse(MPI_ERR_DISP, "the displacement unit ", own.unit, " is not positive");
    if (own.flavor == MPI_WIN_FLAVOR_CREATE && own.base == nullptr && own.size != 0)
        refuse(MPI_ERR_BASE, "the memory is a null pointer");
    if (on.size() > most_window_ranks)
        refuse(MPI_ERR_COMM, "a window has at most ", most_window_ranks, " ranks");
    return on.derive(on.core().dup());
}

std::vector<MPI_Aint> from_all(const communicator& ranks, MPI_Aint own) {
    std::vector<MPI_Aint> all(static_cast<std::size_t>(ranks.size()));
    ranks.core().allgather(own, all);
    return all;
}

std::vector<MPI_Aint> differing_units(const communicator& ranks, MPI_Aint own) {
    const auto [largest, least_negated] = ranks.core().allreduce(std::array{own, -own}, weft::max);
    return largest == -least_negated ? std::vector<MPI_Aint>() : from_all(ranks, own);
}

}  // namespace

window::window(const communicator& on, part own, const info* given_hints)
    : ranks(ranks_for(on, own)),
      own_(own),
      small_unit_(static_cast<int>(std::min<MPI_Aint>(own.unit, INT_MAX))),
      units_(differing_units(*ranks, own.unit)),
      memory_(open_memory()),
      epochs_(*ranks, memory_, own.flavor == MPI_WIN_FLAVOR_SHARED) {
    if (own.flavor == MPI_WIN_FLAVOR_SHARED && starts_.back() != 0 &&
        ranks->core().allreduce(memory_.direct(0).empty(), std::logical_or{}))
        refuse(MPI_ERR_RMA_SHARED,
               "the ranks cannot share memory: they are on several hosts, or UCX_TLS forbids it");
    if (own.flavor == MPI_WIN_FLAVOR_SHARED || own.flavor == MPI_WIN_FLAVOR_ALLOCATE)
        own_.base = direct(ranks->rank()).data();
    for (const char* key : {"no_locks", "same_size", "same_disp_unit", "alloc_shared_noncontig"})
        hints.set(key, "false");
    hints.set("accumulate_ordering", "rar,raw,war,waw");
    hints.set("accumulate_ops", "same_op_no_op");
    hints.set("mpi_accumulate_granularity", "0");
    hints.merge(given_hints);
}

byte_window window::open_memory() {
    weft::comm& core = ranks->core();
    const auto size = static_cast<std::size_t>(own_.size);
    if (own_.flavor == MPI_WIN_FLAVOR_CREATE)
        return {core, std::span(static_cast<std::byte*>(own_.base), size)};
    if (own_.flavor == MPI_WIN_FLAVOR_DYNAMIC) return {core, weft::dynamic_memory};
    if (own_.flavor == MPI_WIN_FLAVOR_ALLOCATE) return {core, size};
    starts_ = from_all(*ranks, own_.size);
    starts_.insert(starts_.begin(), 0);
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin(), checked_sum);
    return {core, core.rank() == 0 ? static_cast<std::size_t>(starts_.back()) : 0};
}

window::place window::place_of(int target, MPI_Aint displacement, MPI_Count lowest, std::size_t span) const {
    MPI_Aint offset = 0;
    if (__builtin_mul_overflow(displacement, unit_of(target), &offset) ||
        __builtin_add_overflow(offset, lowest, &offset) || offset < 0)
        refuse(displacement < 0 ? MPI_ERR_DISP : MPI_ERR_RMA_RANGE, "the displacement ", displacement,
               " leads out of the window");
    if (starts_.empty()) return {target, static_cast<std::size_t>(offset)};
    const MPI_Aint size = starts_[target + 1] - starts_[target];
    if (offset > size || span > static_cast<std::size_t>(size - offset))
        refuse(MPI_ERR_RMA_RANGE, span, " bytes from byte ", offset, " leave the ", size, " of rank ",
               target);
    return {0, static_cast<std::size_t>(starts_[target] + offset)};
}

std::span<std::byte> window::direct(int rank) {
    if (starts_.empty()) return memory().direct(rank);
    return memory().direct(0).subspan(starts_[rank], starts_[rank + 1] - starts_[rank]);
}

std::optional<const void*> window::predefined_attribute(int key) const {
    static constexpr int model = MPI_WIN_UNIFIED;
    switch (key) {
        case MPI_WIN_BASE: return own_.base;
        case MPI_WIN_SIZE: return &own_.size;
        case MPI_WIN_DISP_UNIT: return &small_unit_;
        case MPI_WIN_CREATE_FLAVOR: return &own_.flavor;
        case MPI_WIN_MODEL: return &model;
        default: return {};
    }
}

namespace {

void create(void* base, MPI_Aint size, MPI_Aint unit, const info* hints, const communicator& on,
            MPI_Win& made) {
    made =
        publish(std::make_shared<window>(on, window::part{MPI_WIN_FLAVOR_CREATE, base, size, unit}, hints));
}

template <int Flavor>
void allocate(MPI_Aint size, MPI_Aint unit, const info* hints, const communicator& on, out::pointer base,
              MPI_Win& made) {
    const auto opened = std::make_shared<window>(on, window::part{Flavor, nullptr, size, unit}, hints);
    base.set(opened->own().base);
    made = publish(opened);
}

void create_dynamic(const info* hints, const communicator& on, MPI_Win& made) {
    made =
        publish(std::make_shared<window>(on, window::part{MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, 0, 1}, hints));
}

void free_window(MPI_Win& handle) {
    auto& freed = require<window>(handle);
    freed.epochs().end();
    freed.annotated().clear(freed.bits());
    free_handle<window>(handle);
}

void change_attachment(window& of, auto change) {
    if (of.own().flavor != MPI_WIN_FLAVOR_DYNAMIC) refuse(MPI_ERR_RMA_FLAVOR, "the window is not dynamic");
    try {
        change(of.memory());
    } catch (const weft::error&) {
        refuse(MPI_ERR_RMA_ATTACH, current_error().text);
    }
}

void attach(window& to, void* base, MPI_Aint size) {
    if (size < 0) refuse(MPI_ERR_SIZE, "the size ", size, " is negative");
    change_attachment(to, [&](byte_window& memory) { memory.attach(weft::any_buffer(base, size, {})); });
}

void detach(window& from, const void* base) {
    change_attachment(from, [&](byte_window& memory) { memory.detach(base); });
}

// MPI_PROC_NULL asks for the first part that is not empty.
void shared_query(window& of, int rank, MPI_Aint& size, out::count unit, out::pointer base) {
    if (of.own().flavor == MPI_WIN_FLAVOR_DYNAMIC) refuse(MPI_ERR_RMA_FLAVOR, "the window is dynamic");
    if (rank == MPI_PROC_NULL)
        for (rank = 0; rank + 1 < of.ranks->size() && of.direct(rank).empty();) ++rank;
    const std::span found = of.direct(of.checked_rank(rank));
    size = std::ssize(found);
    unit.set(of.unit_of(rank));
    base.set(found.empty() ? nullptr : found.data());
}

void get_group(const window& of, MPI_Group& found) { found = publish(of.ranks->local_group()); }
void get_info(const window& of, MPI_Info& made) { made = of.hints.publish_copy(); }
void set_info(window& of, const info* hints) { of.hints.merge(hints); }

// ---- Synchronisation

void fence(int assertion, window& on) { on.epochs().fence(assertion); }
void post(const group& origins, int assertion, window& on) { on.epochs().post(origins, assertion); }
void start(const group& targets, int assertion, window& on) { on.epochs().start(targets, assertion); }
void complete(window& on) { on.epochs().complete(); }
void wait(window& on) { on.epochs().end_exposure(true); }
void test(window& on, int& flag) { flag = on.epochs().end_exposure(false); }
void lock_all(int assertion, window& on) { on.epochs().lock_all(assertion); }
void unlock_all(window& on) { on.epochs().unlock_all(); }

void lock(int type, int target, int assertion, window& on) {
    if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
        refuse(MPI_ERR_LOCKTYPE, type, " is no type of lock");
    const lock_kind kind = type == MPI_LOCK_SHARED ? lock_kind::shared : lock_kind::exclusive;
    if (target != MPI_PROC_NULL) on.epochs().lock(on.checked_rank(target), kind, assertion);
}

void unlock(int target, window& on) {
    if (target != MPI_PROC_NULL) on.epochs().unlock(on.checked_rank(target));
}

template <bool Remotely>
void flush(int target, window& on) {
    if (target != MPI_PROC_NULL) on.epochs().flush(on.checked_rank(target), Remotely);
}

template <bool Remotely>
void flush_all(window& on) {
    on.epochs().flush({}, Remotely);
}

// Programs spin on it while others write, so it makes progress. A flush of the own rank is a fence.
void sync(window& on) {
    on.memory().flush(on.ranks->rank());
    weft::this_thread::progress();
}

}  // namespace

WEFT_MPI_COUNTED_ENTRY(Win_create, 6, create);
WEFT_MPI_COUNTED_ENTRY(Win_allocate, 6, allocate<MPI_WIN_FLAVOR_ALLOCATE>);
WEFT_MPI_COUNTED_ENTRY(Win_allocate_shared, 6, allocate<MPI_WIN_FLAVOR_SHARED>);
WEFT_MPI_COUNTED_ENTRY(Win_shared_query, 5, shared_query);
WEFT_MPI_ENTRY(Win_create_dynamic, 3, create_dynamic);
WEFT_MPI_ENTRY(Win_attach, 3, attach);
WEFT_MPI_ENTRY(Win_detach, 2, detach);
WEFT_MPI_ENTRY(Win_free, 1, free_window);
WEFT_MPI_ENTRY(Win_get_group, 2, get_group);
WEFT_MPI_ENTRY(Win_get_info, 2, get_info);
WEFT_MPI_ENTRY(Win_set_info, 2, set_info);
WEFT_MPI_ENTRY(Win_fence, 2, fence);
WEFT_MPI_ENTRY(Win_post, 3, post);
WEFT_MPI_ENTRY(Win_start, 3, start);
WEFT_MPI_ENTRY(Win_complete, 1, complete);
WEFT_MPI_ENTRY(Win_wait, 1, wait);
WEFT_MPI_ENTRY(Win_test, 2, test);
WEFT_MPI_ENTRY(Win_lock, 4, lock);
WEFT_MPI_ENTRY(Win_unlock, 2, unlock);
WEFT_MPI_ENTRY(Win_lock_all, 2, lock_all);
WEFT_MPI_ENTRY(Win_unlock_all, 1, unlock_all);
WEFT_MPI_ENTRY(Win_flush, 2, flush<true>);
WEFT_MPI_ENTRY(Win_flush_local, 2, flush<false>);
WEFT_MPI_ENTRY(Win_flush_all, 1, flush_all<true>);
WEFT_MPI_ENTRY(Win_flush_local_all, 1, flush_all<false>);
WEFT_MPI_ENTRY(Win_sync, 1, sync);
WEFT_MPI_ERROR_SCOPE_ENTRIES(Win, window);
WEFT_MPI_ANNOTATION_ENTRIES(Win, window);

}  // namespace weft_mpi
