// Replacing a file in one step: a draft beside it, which is then renamed.
//
// The drafts of "name" are ".name.weft-0", ".name.weft-1" and so on. Each is locked by its maker, so one that
// can be locked was left by a run that died. A name changes only under the lock of the file that bears it.
#pragma once

#include <weft/detail/file/system_file.hpp>

#include <sys/file.h>
#include <sys/xattr.h>

#include <climits>
#include <cstdio>
#include <optional>

namespace weft::detail {

// A name in a directory, which need not exist and is no symbolic link.
class directory_entry {
public:
    explicit directory_entry(std::string given) : path_(std::move(given)) {
        constexpr int most_links = 40;  // as in Linux
        for (int links = 0; links <= most_links; ++links) {
            name_ = path_.substr(path_.rfind('/') + 1);
            directory_ = system_file(AT_FDCWD, parent().empty() ? "." : parent(), O_PATH | O_DIRECTORY);
            if (!directory_.is_open()) fail_io(errno, {"cannot open its directory"});
            if (name_.empty()) fail_io(path_.empty() ? ENOENT : EISDIR, {"cannot open it"});
            std::string target(PATH_MAX, 0);
            const ssize_t length = ::readlinkat(directory(), name_.c_str(), target.data(), target.size());
            if (length < 0) return;
            target.resize(static_cast<std::size_t>(length));
            path_ = target.starts_with('/') ? target : parent() + target;
        }
        fail_io(ELOOP, {"cannot open it"});
    }

    int directory() const noexcept { return directory_.number(); }
    const std::string& name() const noexcept { return name_; }
    std::string parent() const { return path_.substr(0, path_.size() - name_.size()); }

    std::optional<system_file::facts> find(const std::string& name) const {
        system_file::facts found{};
        if (uninterrupted(
                [&] { return ::fstatat(directory(), name.c_str(), &found, AT_SYMLINK_NOFOLLOW); }) == 0)
            return found;
        if (errno != ENOENT) fail_io(errno, {"cannot open it"});
        return std::nullopt;
    }

    // Makes the directory's names durable. One that may not be read can only be flushed with all around it.
    void sync(const system_file& within) const {
        if (const system_file readable(directory(), ".", O_RDONLY); readable.is_open())
            return readable.sync();
        if (::syncfs(within.number()) != 0) fail_io(errno, {"cannot flush its directory to storage"});
    }

private:
    std::string path_;
    std::string name_;
    system_file directory_;
};

// Destroying it removes the draft, unless that was committed.
class replacement {
public:
    // Opens the draft as `draft`. Both arguments outlive it.
    replacement(const directory_entry& target, system_file& draft, bool must_exist, bool must_be_new)
        : target_(target), draft_(draft), must_be_new_(must_be_new) {
        const std::optional<system_file::facts> old = target.find(target.name());
        if (old ? must_be_new : must_exist) fail_io(old ? EEXIST : ENOENT, {"cannot open it"});
        if (old && !S_ISREG(old->st_mode))
            fail_io(S_ISDIR(old->st_mode) ? EISDIR : EINVAL, {"only a regular file can be replaced"});
        if (old && ::faccessat(target.directory(), target.name().c_str(), W_OK, AT_EACCESS) != 0)
            fail_io(errno, {"cannot open it"});

        for (int slot = 0; remove_if_left_over(draft_name(slot)) || slot < always_cleaned;) ++slot;
        for (int slot = 0; !claim(draft_name(slot), old ? 0600 : 0666);) ++slot;
    }

    replacement(replacement&&) = delete;
    ~replacement() {
        file_outcome().attempt([&] {  // what stays is removed by the next run
            if (!name_.empty() && bears(name_, draft_)) ::unlinkat(target_.directory(), name_.c_str(), 0);
        });
    }

    std::string path() const { return target_.parent() + name_; }

    // Once the draft's data is durable. It may be called again.
    void commit() {
        if (name_.empty()) return;
        if (!bears(name_, draft_)) fail_io(ENOENT, {"the new file has been removed"});
        take_over_permissions();
        if (uninterrupted([&] { return rename(); }) != 0) fail_io(errno, {"cannot rename the new file"});
        name_.clear();
        ::flock(draft_.number(), LOCK_UN);
    }

private:
    // Beyond these, cleaning stops at the first free slot. So it never has to list a large directory.
    static constexpr int always_cleaned = 32;

    // Long names that begin alike merely share their slots.
    std::string draft_name(int slot) const {
        constexpr std::size_t longest = 100;  // leaves room on file systems with short names
        const std::string& name = target_.name();
        std::size_t end = std::min(name.size(), longest);
        while (end < name.size() && end > 0 && (name[end] & 0xc0) == 0x80) --end;  // within a character
        return text(".", name.substr(0, end), ".weft-", slot);
    }

    bool bears(const std::string& name, const system_file& file) const {
        const std::optional<system_file::facts> named = target_.find(name);
        const system_file::facts own = file.status();
        return named && named->st_dev == own.st_dev && named->st_ino == own.st_ino;
    }

    static bool try_lock(const system_file& file) {
        return uninterrupted([&] { return ::flock(file.number(), LOCK_EX | LOCK_NB); }) == 0;
    }

    // True if there was such a file, of a dead run or a living one.
    bool remove_if_left_over(const std::string& name) const {
        const std::optional<system_file::facts> found = target_.find(name);
        if (!found || !S_ISREG(found->st_mode)) return found.has_value();
        const int access = (found->st_mode & S_IWUSR) != 0 ? O_RDWR : O_RDONLY;  // NFS locks only for writers
        const system_file other(target_.directory(), name, access | O_NOFOLLOW);
        if (other.is_open() && try_lock(other) && bears(name, other))
            ::unlinkat(target_.directory(), name.c_str(), 0);
        return true;
    }

    // Until it is locked, another run may take the new file for a leftover. A file system without locks lets
    // nobody do so.
    bool claim(const std::string& name, mode_t permissions) {
        system_file made(target_.directory(), name, O_RDWR | O_CREAT | O_EXCL, permissions);
        if (!made.is_open() && errno != EEXIST) fail_io(errno, {"cannot make a file in its directory"});
        if (!made.is_open() || (!try_lock(made) && errno == EWOULDBLOCK) || !bears(name, made)) return false;
        name_ = name;
        draft_ = std::move(made);
        return true;
    }

    // The owner and the group pass on as far as this user may give them away.
    void take_over_permissions() const {
        const std::optional<system_file::facts> old = target_.find(target_.name());
        if (!old || !S_ISREG(old->st_mode) || must_be_new_) return;
        for (const uid_t owner : {old->st_uid, static_cast<uid_t>(-1)})
            if (::fchown(draft_.number(), owner, old->st_gid) == 0) break;
        take_over_access_list();
        const mode_t permissions = old->st_mode & ALLPERMS;
        if ((draft_.status().st_mode & ALLPERMS) != permissions &&
            ::fchmod(draft_.number(), permissions) != 0)
            fail_io(errno, {"cannot keep its permissions"});
        draft_.sync();
    }

    void take_over_access_list() const {
        constexpr const char* attribute = "system.posix_acl_access";
        const system_file old(target_.directory(), target_.name(), O_RDONLY);
        std::string list(XATTR_SIZE_MAX, 0);
        const ssize_t length = ::fgetxattr(old.number(), attribute, list.data(), list.size());
        if (length < 0) return void(::fremovexattr(draft_.number(), attribute));  // the directory's default
        if (::fsetxattr(draft_.number(), attribute, list.data(), static_cast<std::size_t>(length), 0) != 0)
            fail_io(errno, {"cannot keep its access list"});
    }

    // Every file system's link() refuses to overwrite, and only some have a rename() that can.
    int rename() const {
        const int directory = target_.directory();
        if (!must_be_new_) return ::renameat(directory, name_.c_str(), directory, target_.name().c_str());
        if (::linkat(directory, name_.c_str(), directory, target_.name().c_str(), 0) != 0) return -1;
        return ::unlinkat(directory, name_.c_str(), 0), 0;
    }

    const directory_entry& target_;
    system_file& draft_;
    bool must_be_new_;
    std::string name_;  // the draft's; empty once committed
};

}  // namespace weft::detail
