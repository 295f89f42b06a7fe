// Physical pages behind a GPU's addresses, which may lie on the host, and can move while the addresses stay.
#pragma once

#include <map>
#include <set>

#include "report/report.hpp"
#include "shim/contexts/contexts.hpp"

namespace corral {

class MovablePages {
 public:
  using Handle = CUmemGenericAllocationHandle;

  explicit MovablePages(const Contexts& contexts) : contexts_(contexts), driver_(contexts.driver) {}

  /// How much of a new allocation may lie where. The device is filled first.
  struct Placing {
    Bytes on_device = SIZE_MAX;
    bool may_use_host = false;
  };

  /// How much more of this device's the host could take.
  static Bytes host_can_take(const Device& device);

  /// False until the first is made. It takes no lock, and spares callers the rest.
  bool any() const { return any_.load(std::memory_order_relaxed); }

  // A run is a chunk of a heap's: its own addresses, and pages behind all of them.
  CUresult map_run(Context& context, Address& address, Bytes size, Owner owner, Placing placing);
  /// False if no run starts there.
  bool unmap_run(Address address);
  void grant(const Context& context, CUdevice peer);
  void forget_context(const Context& context);

  // A program that maps pages itself gets a token for a handle, since the driver's changes when they move. These make
  // the program's call through `real`, with the driver's handle, and follow it. Any other handle passes as it is,
  // and with no lock held.
  CUresult create(Handle& token, Device& device, Bytes size, const CUmemAllocationProp& properties, Owner owner,
                  Placing placing);
  CUresult map(Extent at, Handle token, const std::function<CUresult(Handle)>& real);
  CUresult set_access(Extent at, std::span<const CUmemAccessDesc> access, const std::function<CUresult()>& real);
  CUresult unmap(Extent at, const std::function<CUresult()>& real);
  CUresult release(Handle token, const std::function<CUresult()>& real);
  /// The driver's. It lasts only if the piece is fixed.
  Handle handle_of(Handle token);
  /// The token that is mapped there, with one more reference.
  std::optional<Handle> retain(Address address);
  /// As the program asked for them.
  std::optional<CUmemAllocationProp> properties_of(Handle token);

  /// Makes `question` while nothing moves. Returns the device whose movable pages lie at `address`, if any do.
  Device* ask(Address address, const std::function<void()>& question);

  /// What moves as one.
  struct View {
    Handle token;
    Device* device;
    Extent extent;
    std::uint64_t serial;  ///< Rises with time.
    Owner owner;
    bool on_host;
  };
  /// Those that may move.
  std::vector<View> list(const Device& device);

  /// Those pieces are not listed again. Returns the ones that lie on the host, and should come home.
  std::vector<View> fix(Extent extent);
  std::vector<View> fix(Handle token);

  /// To the other side. Requires that no work can touch it. False if it has stayed where it was.
  bool move(const View& piece);

  /// None if nothing of the device's has been on the host.
  std::optional<report::Spill> account_of(const Device& device);

 private:
  struct Piece {
    Handle handle = 0;
    Device* device = nullptr;
    Extent extent;  ///< Starts at 0 until it is mapped.
    std::uint64_t serial = 0;
    Owner owner;
    CUmemAllocationProp properties{};
    std::vector<CUmemAccessDesc> access;
    int references = 0;  ///< Its handles and mappings.
    bool on_host = false;
    bool is_fixed = false;

    Handle token() const { return reinterpret_cast<Handle>(this); }
    View view() const { return {token(), device, extent, serial, owner, on_host}; }
  };
  struct Run {
    const Context* context;
    Bytes size;
  };
  struct Tally {
    report::Spill spill;
    Time since{};  ///< While anything is on the host.
  };

  // These require the lock.
  CUresult make_pages(Handle& handle, const Piece& piece, bool on_host) const;
  CUresult add(Piece*& made, Piece wanted, Placing placing);
  CUresult open(Handle handle, Extent at, std::span<const CUmemAccessDesc> access) const;
  bool copy(const Piece& from, Handle to) const;
  bool remap(const Piece& piece, Handle to) const;
  Piece* find(Handle token);
  std::vector<Piece*> pieces_in(Extent extent);
  void let_go(Piece& piece);
  void take_out(Extent extent);
  void end_run(Address address, Bytes size);
  void count(Device& device, std::int64_t on_host);

  const Contexts& contexts_;
  const Driver& driver_;
  std::atomic<bool> any_{false};

  Mutex<Rank::pages> mutex_;
  std::map<Handle, std::unique_ptr<Piece>> pieces_;  // By token.
  std::map<Address, Piece*> mapped_;
  std::map<Address, Run> runs_;
  std::map<const Context*, std::set<CUdevice>> peers_;
  std::map<const Device*, Tally> tallies_;
  std::uint64_t serial_ = 0;
};

}  // namespace corral
