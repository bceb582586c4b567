// The calls of weft::membership, as steps of its server, and the group as the last call has left it.
#pragma once

#include <weft/bootstrap/exchange.hpp>
#include <weft/detail/membership/child.hpp>
#include <weft/detail/membership/server.hpp>

#include <atomic>
#include <cmath>

namespace weft::detail::membership {

class group : public std::enable_shared_from_this<group> {
public:
    using seconds = std::chrono::duration<double>;

    static constexpr seconds limit_of_join_variable{60};

    // Collective. Whatever fails in one founder fails in all.
    static std::shared_ptr<group> found(const bootstrap& founders) {
        if (founders.rank < 0 || founders.rank >= founders.size || (founders.size > 1 && !founders.allgather))
            raise(errc::invalid_argument,
                  "membership: the founders' bootstrap needs a rank, a size and an allgather");
        if (founders.verify) founders.verify();
        const std::shared_ptr<group> made(new group, [creator = ::getpid()](const group* own) {
            if (::getpid() == creator)
                delete own;  // a forked child has its parent's sockets, and not its thread
        });
        const std::string address = made->enter("membership", [&] { return made->meet(founders); });
        if (founders.disband) founders.disband();
        if (address.empty()) return made;
        made->enter(join_variable, [&] { made->join_at(address, deadline_after(limit_of_join_variable)); });
        ::unsetenv(join_variable);  // NOLINT(concurrency-mt-unsafe)
        return made;
    }

    const bootstrap& processes() const noexcept { return processes_; }

    std::string address() const {
        const std::scoped_lock lock(address_mutex_);
        return address_;
    }

    void admit(seconds limit) {
        const instant deadline = deadline_after(limit);
        enter("admit", [&] { publish(run({activity::admit, deadline})->group); });
    }

    void join(std::string_view address, seconds limit) {
        const instant deadline = deadline_after(limit);
        enter("join", [&] { join_at(address, deadline); });
    }

    void spawn(const std::vector<std::string>& command, seconds limit) {
        const instant deadline = deadline_after(limit);
        enter("spawn", [&] {
            std::optional<child> started;
            const auto object = [this](std::string why) { server_->object(std::move(why)); };
            const auto start = [&] {
                if (processes_.rank != 0) return;
                const std::string failure = failure_of([&] { started.emplace(command, address(), object); });
                if (!failure.empty()) object(failure);
            };
            publish(run({activity::admit, deadline}, start)->group);
            if (started) started->keep();
        });
    }

    std::vector<int> shrink(seconds limit) {
        const instant deadline = deadline_after(limit);
        return enter("shrink", [&] {
            const std::shared_ptr<const proposal> decided = run({activity::shrink, deadline});
            publish(decided->group);
            return decided->left;
        });
    }

private:
    // While process 0 applies for a party it is in no call of its own group, whose shrink() would find it
    // late.
    static constexpr std::chrono::seconds between_verdicts{1};

    // What each process says in the steps of founding and joining.
    struct report {
        std::string failure{};
        std::string loopback{};  // its identity
        std::string address{};   // to join
        contact listens{};
        secret key{};
        bool applies_again = false;

        static void fields(auto& self, auto& visit) {
            visit(self.failure, self.loopback, self.address, self.listens, self.key, self.applies_again);
        }
    };

    group() = default;

    static instant deadline_after(seconds limit) {
        constexpr seconds longest = std::chrono::years(100);
        if (std::isnan(limit.count())) raise(errc::invalid_argument, "membership: the limit is not a number");
        return server::now() +
               std::chrono::duration_cast<instant::duration>(std::clamp(limit, seconds{}, longest));
    }

    // Empty if `work` throws nothing.
    static std::string failure_of(function_ref<void()> work) {
        try {
            return work(), "";
        } catch (const std::exception& failure) {
            constexpr std::string_view prefix = "weft: ";
            const std::string_view words = failure.what();
            return words.empty() ? "it failed"
                                 : std::string(words.substr(words.starts_with(prefix) ? prefix.size() : 0));
        }
    }

    template <class Work>
    std::invoke_result_t<Work> enter(const char* name, Work work) {
        if (::getpid() != creator_) raise(errc::bootstrap_failed, name, ": a forked child is no member");
        const std::unique_lock lock(call_mutex_, std::try_to_lock);
        if (!lock) raise(errc::invalid_argument, name, ": another thread is in a call of this membership");
        try {
            return work();
        } catch (const std::exception&) {
            const std::string where = changes_ == 0 ? "" : text(" in process ", processes_.rank);
            raise(errc::bootstrap_failed, name, where, ": ", failure_of([] { throw; }));
        }
    }

    static std::shared_ptr<const proposal> value_of(outcome ended) {
        if (!ended.value) raise(errc::bootstrap_failed, ended.failure);
        return std::move(ended.value);
    }

    std::shared_ptr<const proposal> run(call next, function_ref<void()> meanwhile = {}) {
        return value_of(server_->run(std::move(next), meanwhile));
    }

    std::vector<bytes> gather(call next) {
        std::vector<bytes> all;
        const std::shared_ptr<const proposal> decided = run(std::move(next));
        for (const contribution& each : decided->gathered) all.push_back(each.data);
        return all;
    }

    // Each process fills in its report, and gets everyone's. If that throws in one, this throws in all.
    static std::vector<report> compare(function_ref<std::vector<bytes>(bytes)> allgather,
                                       function_ref<void(report&)> fill) {
        report own;
        own.failure = failure_of([&] { fill(own); });
        std::vector<report> all;
        for (const bytes& each : allgather(encode(own))) all.push_back(decode<report>(each));
        if (!own.failure.empty()) raise(errc::bootstrap_failed, own.failure);
        for (std::size_t i = 0; i < all.size(); ++i)
            if (!all[i].failure.empty())
                raise(errc::bootstrap_failed, "in process ", i, ", ", all[i].failure);
        return all;
    }

    static bool share_loopback(const std::vector<report>& all) noexcept {
        return std::ranges::count(all, all.front().loopback, &report::loopback) == std::ssize(all);
    }

    // Another host's loopback would refuse connections, which is taken for a death.
    static std::vector<contact> contacts_in(const std::vector<report>& all) {
        std::vector<contact> contacts;
        for (const report& each : all) contacts.push_back(each.listens);
        const auto hidden = std::ranges::count_if(contacts, is_loopback, &contact::host);
        if (hidden == 0 || (hidden == std::ssize(all) && share_loopback(all))) return contacts;
        raise(errc::bootstrap_failed,
              "a process would listen on loopback, where not all can reach it: set WEFT_INTERFACE");
    }

    // Returns the address to join, if any founder has one: a launcher may pass it to only some.
    std::string meet(const bootstrap& founders) {
        const auto allgather = [&](bytes own) {
            std::vector<bytes> all = founders.size > 1 ? founders.allgather(own) : std::vector<bytes>{own};
            if (std::ssize(all) != founders.size || all[static_cast<std::size_t>(founders.rank)] != own)
                raise(errc::bootstrap_failed, "the founders' allgather has mixed up their ranks");
            return all;
        };
        const std::vector<report> places = compare(allgather, [&](report& own) {
            own.loopback = loopback_identity();
            own.address = setting(join_variable);
        });
        const std::vector<report> all = compare(allgather, [&](report& own) {
            const std::optional<ip_address> chosen = chosen_host();
            server_ = std::make_unique<server>(chosen                   ? *chosen
                                               : share_loopback(places) ? loopback
                                                                        : named_host());
            own.loopback = loopback_identity();
            own.listens = server_->self();
            if (founders.rank == 0) own.key = {random_word(), random_word()};
        });
        const std::shared_ptr<const proposal> founding = node::found(contacts_in(all));
        server_->start(key_ = all.front().key, founding);
        publish(founding->group);
        std::string address = places[static_cast<std::size_t>(founders.rank)].address;
        for (const report& each : places)
            if (address.empty()) address = each.address;
        return address;
    }

    // Each process becomes a newcomer with a server of its own, and then gives up one of the two. So to the
    // group that it does not end in, it has died.
    void join_at(std::string_view line, instant deadline) {
        group_address target;
        std::unique_ptr<server> newcomer;
        const auto step = [&](activity kind) {
            return [=, this](bytes own) { return gather({kind, deadline, std::move(own)}); };
        };
        const std::vector<report> all = compare(step(activity::join_contacts), [&](report& own) {
            target = group_address::parse(line);
            if (target.key == key_) raise(errc::bootstrap_failed, "the address is that of this group");
            newcomer = std::make_unique<server>(host_towards(target.contacts.front()));
            newcomer->start(target.key, nullptr);
            own.loopback = loopback_identity();
            own.listens = newcomer->self();
            own.key = {siphash(target.key, 0)};  // stands for the secret, which is never sent
        });
        if (std::ranges::count(all, all.front().key, &report::key) != std::ssize(all))
            raise(errc::bootstrap_failed, "the processes have the addresses of different groups");
        const std::vector<contact> party = contacts_in(all);

        std::shared_ptr<const proposal> admitted;
        const auto to_tell_the_others =
            party.size() > 1 ? (deadline - server::now()) / 8 : instant::duration{};
        const instant last = deadline - to_tell_the_others;
        const auto apply = [&](report& own) {
            if (processes_.rank != 0) return;
            const instant now = server::now();
            const instant until = last - now > 2 * between_verdicts ? now + between_verdicts : last;
            outcome ended = newcomer->run({activity::admit, until, {}, target.contacts, party});
            own.applies_again = !ended.value && until != last && server::now() >= until;
            if (!own.applies_again) admitted = value_of(std::move(ended));
        };
        while (compare(step(activity::join_verdict), apply).front().applies_again) {
        }
        if (!admitted) admitted = value_of(newcomer->run({activity::admit, deadline, {}, target.contacts}));
        server_ = std::move(newcomer);
        key_ = target.key;
        publish(admitted->group);
    }

    static ip_address host_towards(const contact& member) {
        if (is_loopback(member.host)) return loopback;
        const std::optional<ip_address> chosen = chosen_host();
        return chosen && !is_loopback(*chosen) ? *chosen : host_facing(member);
    }

    void publish(const view& next) {
        processes_.rank = next.number_of(server_->self().id).value();
        processes_.size = next.size();
        const auto unchanged = [weak = weak_from_this(), made_at = ++changes_] {
            std::shared_ptr<group> self = weak.lock();
            if (!self) raise(errc::bootstrap_failed, "the membership that made this bootstrap has ended");
            if (self->changes_ != made_at)
                raise(errc::bootstrap_failed,
                      "the group has changed since this copy of processes() was made");
            return self;
        };
        processes_.verify = unchanged;
        processes_.allgather = [unchanged](byte_span own) {
            return unchanged()->enter("allgather", [&] {  // which keeps any further change out
                return unchanged()->gather({activity::allgather, never, {own.begin(), own.end()}});
            });
        };
        group_address own{next.members, key_};
        own.contacts.resize(std::min(own.contacts.size(), group_address::most_contacts));
        const std::scoped_lock lock(address_mutex_);
        address_ = own.to_line();
    }

    const pid_t creator_ = ::getpid();
    std::atomic<std::uint64_t> changes_ = 0;

    std::mutex call_mutex_;  // for what follows
    std::unique_ptr<server> server_;
    secret key_{};
    bootstrap processes_;

    mutable std::mutex address_mutex_;
    std::string address_;
};

}  // namespace weft::detail::membership
