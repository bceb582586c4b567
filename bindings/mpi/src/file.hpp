// An open file.
#pragma once

#include "communicator.hpp"
#include "file_view.hpp"

#include <weft/file.hpp>
#include <weft/window.hpp>

namespace weft_mpi {

// A read or a write. One that has not blocked has its bytes in the operation's status.
struct file_access {
    weft::request operation{};
    std::size_t bytes = 0;

    std::size_t wait() { return bytes + operation.wait().bytes; }
};

class file final : public error_scope {
public:
    using handle_type = MPI_File;
    static constexpr handle_traits traits{handle_kind::file, "file", MPI_ERR_FILE};
    static file* predefined(handle_bits /*bits*/) noexcept { return nullptr; }

    // Collective.
    file(const communicator& on, std::string_view name, int access_mode);

    bool has_mode(int bit) const noexcept { return (mode & bit) != 0; }

    // These make the calling thread an agent.
    weft::comm& comm() const { return ranks->core(); }
    weft::file& core() {
        act_for(ranks->home());
        return core_;
    }

    // Returns where the shared pointer was.
    MPI_Offset advance_shared(MPI_Offset etypes);

    // Collective. Rank 0 says where to, from where it is.
    void move_shared(const std::function<MPI_Offset(MPI_Offset)>& to);

    // In atomic mode, accesses take turns.
    void lock();
    void unlock() noexcept;

    const int mode;
    const std::filesystem::path path;
    const std::shared_ptr<communicator> ranks;  // apart from the program's
    info hints;
    file_view view;
    std::atomic<MPI_Offset> position = 0;
    std::atomic<bool> written = false;
    bool atomic = false;
    std::optional<file_access> split_access;  // between its _begin and its _end

private:
    enum word : std::size_t { shared_pointer, lock_word, words };

    weft::file core_;
    weft::window<MPI_Offset> shared_;  // at rank 0
};

}  // namespace weft_mpi
