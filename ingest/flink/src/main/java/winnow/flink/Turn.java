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
  private final String user;
  private final long id;
  private final Profile profile;
  private final Writes unwritten;

  private final Writes writes = Writes.none();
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

  /** What is unwritten may be null. */
  Turn(Context context, String user, Profile profile, Writes unwritten) {
    this.context = context;
    this.user = user;
    this.profile = profile;
    this.unwritten = unwritten;
    plan = context.plan;
    votes = context.votes;
    out = context.out;
    id = Ids.of(user);
  }

  /** Moves the note that a hand-over left of the user into the state. */
  void takeOver(byte[] note) throws Exception {
    Wire.Reader in = new Wire.Reader(note);
    profile.readHead(in);
    while (in.more()) {
      context.items.put(in.uvarint(), in.sized());
    }
    writes.list(ListNames.userNote(user), null);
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

  /** Returns what is to be stored. */
  Writes end() throws IOException {
    if (!views.isEmpty()) {
      out.send(Users.PASTS, new Histories.Past(user, Histories.NEVER, views));
    }
    if (visited) {
      writes.list(ListNames.recent(user), profile.recentList());
    }
    if (!late.isEmpty()) {
      bequeath(Estate.of(late));
    }
    return writes;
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
    if (votes.cast(standing, cast, swing -> out.count(swing.by(id, item, received))) || stored == null && paired) {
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

  /** Deletes or merges the user. The store must hold all that was settled for them. */
  void remove(Message.Removal removal) throws Exception {
    boolean merged = !removal.heir().isEmpty();
    Map<Long, byte[]> items = new HashMap<>();
    context.items.entries().forEach(item -> items.put(item.getKey(), item.getValue()));
    Estate estate = Estate.gather(plan, context.store, user, profile, items, merged);
    for (Map.Entry<String, byte[]> set : estate.sets().entrySet()) {
      if (Sets.union(set.getValue(), readList(ListNames.set(removal.heir(), set.getKey()))).size()
          > plan.limits().set()) {
        out.send(Users.DEAD, removal.ifSetsTooLarge());
        return;
      }
    }
    // Events that have no user cannot be counted once a user. An heir casts the votes again.
    items.forEach((item, standing) ->
        votes.takeBack(votes.decode(standing), swing -> out.count(swing.by(null, item, removal.received()))));
    if (plan.entities().stream().anyMatch(entity -> entity.paired() && entity.byAttribute())) {
      Catalogue.Succession succession = new Catalogue.Succession(id, merged ? Ids.of(removal.heir()) : null);
      items.keySet().forEach(item -> out.send(Users.NOTES, Catalogue.Note.of(item, succession)));
    }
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
    profile.heir = removal.heir();
    if (merged) {
      bequeath(estate);
    }
  }

  private long rowId(Estate.Row row) {
    return row.entity().equals(Plan.USER) ? id : Ids.pair(id, row.other());
  }

  private void bequeath(Estate estate) throws IOException {
    String name = UUID.randomUUID().toString();
    writes.list(ListNames.ESTATE + name, Json.encode(estate));
    writes.bequests().add(new Message.Bequest(profile.heir, name, profile.removed));
  }

  /** A merge can arrive after the deletion or the merge of the user that it is into. */
  private void receive(Message.Bequest bequest) throws Exception {
    boolean removedSince = isBeforeRemoval(bequest.time());
    boolean repeat = context.estates.contains(bequest.estate());
    if (removedSince && !profile.heir.isEmpty() && !repeat) {
      writes.bequests().add(new Message.Bequest(profile.heir, bequest.estate(), profile.removed));
      return;
    }
    String name = ListNames.ESTATE + bequest.estate();
    Estate estate = repeat ? null : Json.decode(readList(name), Estate.class);
    writes.list(name, null); // A repeat may have stored the estate again.
    context.estates.put(bequest.estate(), true);
    if (estate != null && removedSince) {
      estate.events().forEach(e -> out.count(Deed.of(e.event(), null, e.scope())));
    } else if (estate != null) {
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
