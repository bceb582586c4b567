// Opening a file: rank 0 finds or makes it, and then every other process opens what that has found.
#pragma once

#include <weft/detail/file/rank_call.hpp>
#include <weft/file/mode.hpp>

#include <filesystem>

namespace weft::detail {

// More would contend for the file's locks, and gain no bandwidth.
inline constexpr int aggregators_per_host = 4;

inline std::vector<int> choose_aggregators(comm_collectives& leaders, int rank_on_host) {
    std::vector<int> chosen(static_cast<std::size_t>(leaders.size()));
    leaders.allgather(rank_on_host < aggregators_per_host ? leaders.rank() : no_rank, chosen);
    std::erase(chosen, no_rank);
    return chosen;
}

// By rank 0. Returns the path for the other processes.
inline std::string open_first(process_file& shared, const std::string& path, file_mode mode,
                              file_existence existence) {
    const bool must_exist = existence == file_existence::required;
    const bool must_be_new = existence == file_existence::forbidden;
    if (path.find('\0') != std::string::npos) fail_io(EINVAL, {"its path has a null character"});
    if (mode == file_mode::read && must_be_new)
        raise(errc::invalid_argument, "a file that is read must exist");
    if (mode == file_mode::replace)
        return shared.draft.emplace(shared.entry.emplace(path), shared.file, must_exist, must_be_new).path();

    const int making = must_exist ? 0 : must_be_new ? O_CREAT | O_EXCL : O_CREAT;
    shared.file = system_file::open(path, mode == file_mode::read ? O_RDONLY : O_RDWR | making);
    if (mode == file_mode::update && !must_exist && shared.file.size() == 0)
        shared.entry.emplace(path);  // may be new
    return path;
}

inline void open_file(rank_file& own, comm_collectives& process, file_mode mode, file_existence existence) {
    const int rank = own.ranks.rank();
    const bool alone = process.size() == own.ranks.size();
    const std::uint64_t digest =
        std::hash<std::string>()(text(static_cast<int>(mode), static_cast<int>(existence), own.path));
    const auto together = [&](bool acts, function_ref<void()> action) {
        file_outcome outcome{rank, file_call_kind::open, digest};
        if (acts) outcome.attempt(action);
        own.ranks.allreduce(outcome, merge_outcomes()).check("open", own.path);
    };

    std::optional<file_offer> offer;
    if (own.index == 0)
        offer.emplace(own.process = std::make_shared<process_file>(process.size(), rank, alone));
    std::uint64_t key = offer ? offer->key() : 0;
    process.broadcast(key, 0);
    own.process = file_offer::take(key);
    together(true, [&] {
        if (!own.process) raise(errc::mismatch, "the ranks of a process use separate copies of weft");
    });

    std::string found;
    own.writable = mode != file_mode::read;
    if (own.index == 0) own.process->is_draft = mode == file_mode::replace;
    together(rank == 0, [&] {
        found = open_first(*own.process, own.path, mode, existence);
        if (!alone) found = std::filesystem::absolute(found).native();  // they may be in other directories
    });
    if (alone) return;

    if (own.leaders) {
        std::size_t length = found.size();
        own.leaders->all.broadcast(length, 0);
        found.resize(length);
        own.leaders->all.broadcast(found, 0);
    }
    together(own.leaders && rank != 0,
             [&] { own.process->file = system_file::open(found, own.writable ? O_RDWR : O_RDONLY); });
}

// All that depends on the profile is the making of communicators.
template <profile Profile>
std::shared_ptr<rank_file> open_file(basic_comm<Profile>& on, const std::string& path, file_mode mode,
                                     file_existence existence) {
    basic_comm<Profile> ranks = on.dup();
    ranks.set_name(text("file ", path));
    basic_comm<Profile> process = ranks.split_by_process();
    std::optional<file_leaders> leaders;
    if (process.size() != ranks.size()) {
        if (std::optional<basic_comm<Profile>> all = ranks.subset(process.rank() == 0)) {
            std::vector<int> aggregators = choose_aggregators(*all, all->split_by_host().rank());
            basic_comm<Profile> replies = all->dup();
            leaders = {std::move(*all), std::move(replies), std::move(aggregators)};
        }
    }
    auto own =
        std::make_shared<rank_file>(rank_file{std::move(ranks), process.rank(), std::move(leaders), path});
    open_file(*own, process, mode, existence);
    return own;
}

}  // namespace weft::detail
