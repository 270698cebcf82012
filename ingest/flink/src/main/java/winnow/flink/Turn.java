package winnow.flink;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.util.OutputTag;

/** Carries out some messages of one user. It changes their state, sends on what follows, and gathers what to store. */
final class Turn {
  private final Context context;
  private final Plan plan;
  private final Votes votes;
  private final Outlet out;
  /** Is empty if the only messages are bequests to an heir who has been removed, and whose id is thus forgotten. */
  private final String user;
  private final long id;
  private final Profile profile;
  private final Writes unwritten;

  private final Writes writes;
  private final List<Histories.View> views = new ArrayList<>();
  /** Events that belong to the heir of the user's last removal. */
  private final List<Estate.Late> late = new ArrayList<>();
  private boolean visited;

  /** The ways to the other operators. */
  interface Outlet {
    /** Sends a deed to the counters. */
    void count(Deed deed);

    /** Sends a value to one of the side outputs of {@link Users}. */
    <T> void send(OutputTag<T> to, T value);
  }

  /**
   * What all turns share. The two states are the user's.
   *
   * @param items the votes for each item that the user has events of, if there are any votes or pairs to keep
   * @param estates those that the user has inherited lately
   */
  record Context(
      Plan plan, Votes votes, Store store, MapState<Long, byte[]> items, MapState<String, Boolean> estates,
      Outlet out) {}

  /** The turn adds what it has to store to the writes. What is unwritten is of earlier turns, and may be null. */
  Turn(Context context, String user, Profile profile, Writes writes, Writes unwritten) {
    this.context = context;
    this.user = user;
    this.profile = profile;
    this.writes = writes;
    this.unwritten = unwritten;
    plan = context.plan;
    votes = context.votes;
    out = context.out;
    id = Ids.of(user);
  }

  /** Carries out any message but a removal. */
  void apply(Delivery delivery) throws Exception {
    Message.Event event = delivery.event();
    if (event != null && !isBeforeRemoval(event.time())) {
      count(event, delivery.scope());
    } else if (event != null && profile.heir.isEmpty()) {
      out.count(Deed.of(event, null, delivery.scope()));
    } else if (event != null) {
      late.add(new Estate.Late(event, delivery.scope()));
    } else if (delivery.edit() != null) {
      out.send(Users.NOTES, Catalogue.Note.of(delivery.edit()));
    } else if (delivery.setEdit() != null) {
      edit(delivery.setEdit());
    } else {
      receive(delivery.bequest());
    }
  }

  /** Passes on what the messages have gathered. */
  void end() throws IOException {
    if (!views.isEmpty()) {
      out.send(Users.PASTS, new Histories.Past(user, Histories.NEVER, views));
    }
    if (visited) {
      writes.list(ListNames.recent(user), profile.recentList());
    }
    if (!late.isEmpty()) {
      bequeath(Estate.of(late), null);
    }
  }

  private boolean isBeforeRemoval(long time) {
    return profile.removed != 0 && time < profile.removed;
  }

  private void count(Message.Event event, int scope) throws Exception {
    Deed deed = Deed.of(event, id, scope);
    out.count(deed);
    vote(deed.item(), votes.of(event, scope), event.received());
    if ((scope & Build.OLD_PARTS) == 0) {
      return; // The history and the recent list have had the event.
    }
    views.addAll(Histories.views(plan, event));
    if (plan.covisits().filter().matches(event.action(), event.value())) {
      visited = true;
      meet(deed.item(), event.time(), profile.visit(deed.item(), event.time(), plan.covisits()));
    }
  }

  private void vote(long item, Votes.Vote[] cast, long received) throws Exception {
    boolean paired = plan.entities().stream().anyMatch(Plan.Entity::paired);
    if (votes.isEmpty() && !paired) {
      return;
    }
    byte[] stored = context.items.get(item);
    Votes.Vote[] standing = votes.decode(stored);
    boolean changed = votes.cast(standing, cast, swing -> out.count(swing.by(id, item, received)));
    // An item with no votes is kept too if there are pairs, since only the items lead to the user's rows.
    if (changed || stored == null && paired) {
      context.items.put(item, votes.encode(standing));
    }
  }

  /** Pairs an item with the others near it in the recent list. Two items meet at the later of their visits. */
  private void meet(long item, long time, List<Ranking.Entry> near) {
    if (near.size() < 2) {
      return;
    }
    Similar.Visit visit = new Similar.Visit(item, new long[near.size() - 1], new long[near.size() - 1]);
    int n = 0;
    for (Ranking.Entry other : near) {
      if (other.id() != item) {
        visit.others()[n] = other.id();
        visit.ticks()[n++] = Neighbours.tick(Math.max(time, (long) other.score()), plan.covisits().filter().halfLife());
      }
    }
    out.send(Users.VISITS, visit);
  }

  private byte[] readList(String name) throws Exception {
    return Writes.readList(context.store, name, writes, unwritten).get();
  }

  private void edit(Message.SetEdit edit) throws Exception {
    String name = ListNames.set(user, edit.kind());
    Set<Long> members = Sets.union(readList(name));
    int before = members.size();
    boolean changed = false;
    for (long member : edit.add()) {
      changed |= members.add(member);
    }
    for (long member : edit.remove()) {
      changed |= members.remove(member);
    }
    if (members.size() > Math.max(plan.limits().set(), before)) {
      out.send(Users.DEAD, edit.ifTooLarge());
    } else if (changed) {
      writes.list(name, Sets.encode(members));
      profile.setKinds.add(edit.kind());
    }
  }

  /** Takes the next step of a removal, and returns the phase that follows. The last step must be in the store. */
  Profile.Phase advance(Message.Removal removal) throws Exception {
    if (removal.received() == profile.removed && heirOf(removal).equals(profile.heir)) {
      return Profile.Phase.OPEN; // It is a repeat, which must spare what has come since.
    }
    if (profile.phase == Profile.Phase.OPEN || profile.phase == Profile.Phase.AFTER_REMOVAL) {
      return Profile.Phase.BEFORE_REMOVAL;
    }
    if (profile.phase == Profile.Phase.BEFORE_REMOVAL) {
      Share.Holder estate = removal.heir().isEmpty() ? null : Estate.holder(id, profile);
      if (estate != null && !setsFit(removal.heir())) {
        out.send(Users.DEAD, removal.ifSetsTooLarge());
        // A message that came late may have made the removal start again, after it had given up the shares.
        transfer(context.items.keys(), estate, Share.Holder.user(id), removal.received());
        return Profile.Phase.AFTER_REMOVAL;
      }
      if (hasShares()) {
        transfer(context.items.keys(), Share.Holder.user(id), estate, removal.received());
        return Profile.Phase.GIVING_UP_SHARES;
      }
    }
    remove(removal);
    return Profile.Phase.AFTER_REMOVAL;
  }

  private static String heirOf(Message.Removal removal) {
    return removal.heir().isEmpty() ? "" : Ids.userHash(removal.heir());
  }

  /** Reports whether each of the user's sets can be joined with the heir's. */
  private boolean setsFit(String heir) throws Exception {
    for (String kind : profile.setKinds) {
      Set<Long> joined = Sets.union(readList(ListNames.set(user, kind)), readList(ListNames.set(heir, kind)));
      if (joined.size() > plan.limits().set()) {
        return false;
      }
    }
    return true;
  }

  private boolean hasShares() {
    return plan.entities().stream().anyMatch(entity -> entity.paired() && entity.byAttribute());
  }

  private void transfer(Iterable<Long> items, Share.Holder from, Share.Holder to, long received) {
    if (hasShares()) {
      Shares.Transfer transfer = new Shares.Transfer(from, to);
      items.forEach(item -> out.send(Users.TRANSFERS, Shares.Change.transfer(item, received, transfer)));
    }
  }

  /** Deletes or merges the user. */
  private void remove(Message.Removal removal) throws Exception {
    boolean merged = !removal.heir().isEmpty();
    Map<Long, byte[]> items = new HashMap<>();
    context.items.entries().forEach(item -> items.put(item.getKey(), item.getValue()));
    Estate estate = Estate.gather(plan, context.store, user, profile, items, merged);

    // Events that have no user cannot be counted once a user. An heir casts the votes again.
    items.forEach((item, standing) ->
        votes.takeBack(votes.decode(standing), swing -> out.count(swing.by(null, item, removal.received()))));
    for (Estate.Row row : estate.rows()) {
      long[] tiles = row.tiles().keySet().stream().mapToLong(tile -> tile).toArray();
      writes.deletions().add(new Writes.Deletion(row.entity(), rowId(row), tiles));
    }
    writes.deletions().add(new Writes.Deletion(Plan.USER, id, null));
    profile.setKinds.forEach(kind -> writes.list(ListNames.set(user, kind), null));
    writes.list(ListNames.recent(user), null);
    // Clocks differ, so a later removal may bear an earlier time. It must still erase the history.
    out.send(Users.PASTS, new Histories.Past(user, Math.max(removal.received(), profile.removed + 1), List.of()));

    context.items.clear();
    profile.setKinds.clear();
    profile.recent.clear();
    profile.removed = Math.max(removal.received(), profile.removed);
    profile.heir = heirOf(removal);
    profile.id = "";
    if (merged) {
      bequeath(estate, removal.heir());
    }
  }

  private long rowId(Estate.Row row) {
    return row.entity().equals(Plan.USER) ? id : Ids.pair(id, row.other());
  }

  /** Leaves an estate to the heir, whose id may be null. */
  private void bequeath(Estate estate, String heirId) throws IOException {
    String name = UUID.randomUUID().toString();
    writes.list(ListNames.ESTATE + name, Json.encode(estate));
    writes.bequests().add(new Message.Bequest(profile.heir, heirId, name, profile.removed));
  }

  /** A merge can arrive after the deletion or the merge of the user that it is into. */
  private void receive(Message.Bequest bequest) throws Exception {
    boolean removedSince = isBeforeRemoval(bequest.time()) || user.isEmpty();
    boolean repeat = context.estates.contains(bequest.estate());
    if (removedSince && !profile.heir.isEmpty() && !repeat) {
      writes.bequests().add(new Message.Bequest(profile.heir, null, bequest.estate(), profile.removed));
      return;
    }
    String name = ListNames.ESTATE + bequest.estate();
    Estate estate = repeat ? null : Json.decode(readList(name), Estate.class);
    writes.list(name, null); // A repeat may have stored the estate again.
    context.estates.put(bequest.estate(), true);
    if (estate != null && removedSince) {
      estate.events().forEach(e -> out.count(Deed.of(e.event(), null, e.scope())));
      transfer(estate.votes().keySet(), estate.holder(), null, bequest.time());
    } else if (estate != null) {
      profile.id = user;
      inherit(estate, bequest.time());
    }
  }

  private void inherit(Estate estate, long time) throws Exception {
    for (Estate.Late event : estate.events()) {
      count(event.event(), event.scope());
    }
    for (Map.Entry<Long, byte[]> item : estate.votes().entrySet()) {
      vote(item.getKey(), votes.decode(item.getValue()), time);
    }
    transfer(estate.votes().keySet(), estate.holder(), Share.Holder.user(id), time);
    for (Estate.Row row : estate.rows()) {
      Plan.Entity entity = plan.entity(row.entity());
      if (entity != null) {
        Map<Long, byte[]> gains = new HashMap<>();
        row.tiles().forEach((tile, cells) -> // The votes have brought the other cells.
            gains.put(tile, new TileRow(entity).add(cells).drop(filter -> filter.votes() != 0).encode()));
        out.send(Users.GAINS, new Tally(row.entity(), rowId(row), null, time, gains));
      }
    }
    if (estate.attributes() != null) {
      out.send(Users.NOTES, Catalogue.Note.inheritance(id, estate.attributes()));
    }
    profile.visitAll(estate.recent(), plan.covisits());
    visited |= !profile.recent.isEmpty();
    for (Map.Entry<String, byte[]> set : estate.sets().entrySet()) {
      String name = ListNames.set(user, set.getKey());
      writes.list(name, Sets.encode(Sets.union(readList(name), set.getValue())));
      profile.setKinds.add(set.getKey());
    }
    estate.history().forEach(row ->
        writes.history().add(new Writes.HistoryCopy(row.table(), user, row.at(), row.items(), row.expires())));
  }
}
