// A group of processes that can grow and shrink, and that outlives the death of its members.
#pragma once

#include <weft/bootstrap/bootstrap.hpp>
#include <weft/detail/membership/group.hpp>

namespace weft {

// An endpoint set stays fixed: after a change, make a new one from processes(). Every call ends within its
// limit, or throws errc::bootstrap_failed and changes nothing. One thread at a time may be in a call.
//
// A thread of its own answers the other members. To them, destroying it is the death of this process.
class membership {
public:
    using seconds = std::chrono::duration<double>;

    // Collective. Where WEFT_JOIN holds an address, the founders go on to join() it, within 60 s, and then
    // unset it. From here on, a founder's exit does not wait for the others.
    explicit membership(const bootstrap& founders = bootstrap::detect())
        : group_(detail::membership::group::found(founders)) {}

    membership(membership&&) = delete;

    // It follows each change, and a copy is of no use after one. Its allgather throws if a member has died,
    // has called shrink(), or has not answered for 60 s.
    const bootstrap& processes() const noexcept { return group_->processes(); }

    // One line of text, the same in all members, with a random secret. Nobody gets in without it. It listens
    // on WEFT_INTERFACE; else on loopback if the founders share a host, and on the host's name if they do
    // not. It stays good while one of the first three members of its time is left. Any thread may ask.
    std::string address() const { return group_->address(); }

    // Collective on both sides. One call admits one group, whose processes are numbered after those that
    // admit them, in their own order.
    void admit(seconds limit) { group_->admit(limit); }
    void join(std::string_view address, seconds limit) { group_->join(address, limit); }

    // Collective. Process 0 runs the command, which may be a launcher, with WEFT_JOIN set; then admit(). If
    // that fails, the command gets SIGTERM.
    void spawn(const std::vector<std::string>& command, seconds limit) { group_->spawn(command, limit); }

    // Collective among the living, also when more die meanwhile. They keep their order. All get the same list
    // of the former numbers of those who left. It waits for the late and the silent for two thirds of the
    // limit. They are told that they are out: their calls throw. Only a majority can leave out the silent.
    std::vector<int> shrink(seconds limit) { return group_->shrink(limit); }

private:
    const std::shared_ptr<detail::membership::group> group_;
};

}  // namespace weft
